package plan

import (
	"fmt"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

const (
	// TileQueries is the number of queries in a block. The last block of a plane may have fewer.
	TileQueries = 32
	// TileKeys is the unit in which hidden keys are skipped.
	TileKeys = 16
	// Moderate bounds the size of a score that is not hidden.
	Moderate = 1e7
)

// Tiled computes a stage of attention by blocks of queries, so that no more than a tile of scores,
// one block's with all its keys, is ever stored (Dao et al., 2022). Its domain is
// Stack x Group planes of Queries x Keys, and the planes of a group share their keys.
type Tiled struct {
	Stack                ir.Dim
	Group, Queries, Keys int
	// Visible has the keys that each block of a plane needs. The others would add nothing to any result.
	Visible []KeyRange
	// Provisional is set if that rests on a mask that is large but finite. Then a block needs all its keys, as one of
	// its queries may see none, unless each maximum that it takes and each operand that has a value for a query is Moderate.
	// No product over queries comes before such a maximum.
	Provisional bool
	Arrays      []TileArray
	// Code runs for each block.
	Code []TileInstr
}

// KeyRange starts at a multiple of TileKeys, and ends at one or after the last key. It is not empty.
type KeyRange struct{ First, End int }

// Residence says where an array of a Tiled step lies.
type Residence uint8

// The residences.
const (
	TileOperand Residence = iota // in a buffer that the step reads
	TileResult                   // in a buffer that it writes, and may then read
	LocalTile                    // with the block, and has a value for each query and key
	LocalRow                     // with the block, and has a value for each query
)

// TileArray is an array of a Tiled step. One in a buffer has strides, which count elements.
type TileArray struct {
	Residence Residence
	Buffer    int
	Offset    ir.Dim
	// Planes is the axes that number the planes, the last first.
	Planes, PlaneStrides ir.Shape
	Query, Key, Feature  ir.Dim
	// Features is the width of a factor or of a product, and else 0.
	Features int
}

// Of returns the element at which a query of a plane starts.
func (a *TileArray) Of(rows, plane, query int) int {
	at := a.Offset.At(rows) + query*a.Query.At(rows)
	for axis, length := range a.Planes {
		at += plane % length.At(rows) * a.PlaneStrides[axis].At(rows)
		plane /= length.At(rows)
	}
	return at
}

// TileOp is the kind of a TileInstr.
type TileOp uint8

// The kinds.
const (
	SweepTile   TileOp = iota // Formula, with the block's queries as its rows and the keys as its columns
	SweepRow                  // Formula, with one row and the block's queries as its columns
	Score                     // Out[query, key] = sum of A[query, feature] B[key, feature]
	OverKeys                  // Out[query, feature] = sum of A[query, key] B[key, feature]
	OverQueries               // Out[key, feature] = sum of A[query, key] B[query, feature], over all of a group's blocks
	Draw                      // Out[query, key] is a random value
)

// TileInstr is a formula, a sum of products or a draw. Its buffers are numbers in the step's Arrays.
type TileInstr struct {
	Op      TileOp
	Formula *Fused
	Out     int
	Terms   []Term
	Draws   *TileDraws
}

// TileDraws is a Random step whose result is not stored. A query's draws all have one key.
type TileDraws struct {
	Keys, Words int
	Draws       ir.Dim
	Place       TileArray // of the scores in that result
}

func (t *Tiled) each(visit func(*int, use)) {
	for i := range t.Arrays {
		switch a := &t.Arrays[i]; a.Residence {
		case TileOperand:
			visit(&a.Buffer, reads)
		case TileResult:
			visit(&a.Buffer, writes)
		}
	}
}

// Height returns the number of queries in a block of a plane.
func (t *Tiled) Height(block int) int { return min(TileQueries, t.Queries-block*TileQueries) }

// Scores returns how many a group computes.
func (t *Tiled) Scores() (count int) {
	for block, keys := range t.Visible {
		count += t.Group * t.Height(block) * (keys.End - keys.First)
	}
	return count
}

// Reduces reports whether the step takes a sum or a maximum along the keys, apart from its products.
func (t *Tiled) Reduces() bool {
	return slices.ContainsFunc(t.Code, func(instr TileInstr) bool {
		return instr.Op == SweepTile && slices.ContainsFunc(instr.Formula.Stores, func(store Store) bool { return store.Reduce != 0 })
	})
}

// Work returns the multiply-adds and the pointwise operations for one score.
func (t *Tiled) Work() (multiplyAdds, pointwise int) {
	for _, instr := range t.Code {
		if instr.Op == SweepTile {
			pointwise += len(instr.Formula.Code)
		}
		for _, term := range instr.Terms {
			multiplyAdds += t.Arrays[term.B].Features
		}
	}
	return multiplyAdds, pointwise
}

func (t *Tiled) String() string {
	multiplyAdds, pointwise := t.Work()
	return fmt.Sprintf("attention %v x %d x %d, %d%% of it, with %d multiply-adds and %d ops a score",
		t.Stack, t.Group*t.Queries, t.Keys, 100*t.Scores()/(t.Group*t.Queries*t.Keys), multiplyAdds, pointwise)
}
