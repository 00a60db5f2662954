package plan

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// bands writes a Tiled step as ordinary ones, for a device whose products are best taken large. Each band of queries runs
// the code once for all planes, on dense copies of what it needs, with only the keys that it can see. All bands use the same buffers.
type bands struct {
	*emitter
	step   *Tiled
	arrays []TileArray
	perKey []bool // for each array with features, whether it has them for each key and not for each query
	dense  []int  // each array's buffer
	band
	out []Step
}

// band is some queries and their keys.
type band struct {
	query, queries ir.Dim
	key, keys      ir.Dim
	filled         map[int]bool // the arrays whose dense buffers hold their part
}

// banded returns the steps that do the work of one.
func (e *emitter) banded(t *Tiled) []Step {
	b := &bands{emitter: e, step: t, arrays: slices.Clone(t.Arrays), perKey: make([]bool, len(t.Arrays))}
	code := b.prepare()
	whole := band{queries: ir.Dim(t.Queries), keys: ir.Dim(t.Keys)}
	for i, a := range b.arrays {
		if a.Residence == TileOperand && (mixes(a.Offset, a.Query) || mixes(a.Offset, a.Key) || mixes(a.Query, a.Key)) {
			b.flatten(i, whole)
		}
		tallest := band{queries: ir.Dim(min(e.Bands, t.Queries)), keys: whole.keys}
		b.dense = append(b.dense, e.newBuffer(Buffer{Size: b.shape(i, tallest).Size()}))
	}
	totals := map[int][2]int{} // of each product over queries, and of one band's among zeros
	for query := 0; query < t.Queries; query += e.Bands {
		b.start(query)
		for _, instr := range code {
			if b.run(instr); instr.Op == OverQueries {
				b.accumulate(instr.Out, totals)
			}
		}
	}
	for _, instr := range code {
		if instr.Op == OverQueries {
			b.store(instr.Out, totals[instr.Out][0], whole)
		}
	}
	return b.out
}

// prepare finds which factors are of the keys. It draws all random values at once, and returns the code with each draw as a load of those.
func (b *bands) prepare() []TileInstr {
	code := slices.Clone(b.step.Code)
	for i, instr := range code {
		for _, term := range instr.Terms {
			b.perKey[term.B] = instr.Op != OverQueries
		}
		if instr.Op == OverQueries {
			b.perKey[instr.Out] = true
		}
		if d := instr.Draws; instr.Op == Draw {
			keys := b.arrays[d.Keys].Buffer
			count, drawn := b.buffers[keys].Size/ir.Dim(d.Words), d.Place
			drawn.Buffer = b.newBuffer(Buffer{Size: count * d.Draws})
			b.out = append(b.out, &Random{Keys: keys, Out: drawn.Buffer, Count: count, Words: ir.Dim(d.Words), Draws: d.Draws})
			code[i] = TileInstr{Op: SweepTile, Formula: &Fused{Loads: []Load{{Buffer: len(b.arrays)}}, Stores: []Store{{Buffer: instr.Out}}}}
			b.arrays, b.perKey = append(b.arrays, drawn), append(b.perKey, false)
		}
	}
	return code
}

func (b *bands) start(query int) {
	t := b.step
	queries, keys := min(b.Bands, t.Queries-query), KeyRange{t.Keys, 0}
	for _, visible := range t.Visible[query/TileQueries : (query+queries-1)/TileQueries+1] {
		keys = KeyRange{min(keys.First, visible.First), max(keys.End, visible.End)}
	}
	if t.Provisional {
		keys = KeyRange{0, t.Keys}
	}
	b.band = band{ir.Dim(query), ir.Dim(queries), ir.Dim(keys.First), ir.Dim(keys.End - keys.First), map[int]bool{}}
}

// shape returns that of an array's dense part: planes, queries, keys and features, with 1 where it does not vary.
func (b *bands) shape(array int, at band) ir.Shape {
	a, t := &b.arrays[array], b.step
	shape := ir.Shape{t.Stack * ir.Dim(t.Group), at.queries, at.keys, ir.Dim(max(a.Features, 1))}
	if b.perKey[array] {
		shape[0], shape[1] = t.Stack, 1
		return shape
	}
	if a.Features > 0 || a.Key == 0 {
		shape[2] = 1
	}
	if a.Features == 0 && a.Residence == TileOperand {
		if a.Query == 0 {
			shape[1] = 1
		}
		if !slices.ContainsFunc(a.PlaneStrides, func(stride ir.Dim) bool { return stride != 0 }) {
			shape[0] = 1
		}
	}
	return shape
}

// part returns the move of an array's part to a dense buffer.
func (b *bands) part(array int, at band) Part {
	a, shape := &b.arrays[array], b.shape(array, at)
	p := Part{In: a.Buffer, Shape: shape[1:], InStrides: ir.Shape{a.Query, a.Key, a.Feature}, InOffset: a.Offset + at.query*a.Query + at.key*a.Key}
	for axis, length := range a.Planes {
		if shape[0] != 1 && (axis > 0 || !b.perKey[array]) { // a factor's first axis is that of the group
			p.Shape, p.InStrides = p.Shape.Prepend(length), p.InStrides.Prepend(a.PlaneStrides[axis])
		}
	}
	p.OutStrides = p.Shape.Strides()
	return p
}

// flatten replaces an operand by a dense copy, for when no Dim could hold the offset of its parts.
func (b *bands) flatten(array int, whole band) {
	a, shape := &b.arrays[array], b.shape(array, whole)
	c := &Copy{Out: b.newBuffer(Buffer{Size: shape.Size()}), Parts: []Part{collapse(b.part(array, whole))}}
	strides, group := shape.Strides(), ir.Dim(b.step.Group)
	*a = TileArray{
		Buffer: c.Out, Planes: ir.Shape{group, b.step.Stack}, PlaneStrides: ir.Shape{strides[0], group * strides[0]},
		Query: strides[1], Key: strides[2], Feature: strides[3], Features: a.Features,
	}
	if b.out = append(b.out, c); b.perKey[array] {
		a.PlaneStrides = ir.Shape{0, strides[0]}
	}
}

// read returns the dense buffer of an array, which it fills if it must.
func (b *bands) read(array int) int {
	if b.arrays[array].Residence == TileOperand && !b.filled[array] {
		b.out, b.filled[array] = append(b.out, &Copy{Out: b.dense[array], Parts: []Part{collapse(b.part(array, b.band))}}), true
	}
	return b.dense[array]
}

// store moves a result's part from a dense buffer to its place.
func (b *bands) store(array, from int, at band) {
	p := b.part(array, at)
	p = Part{In: from, Shape: p.Shape, InStrides: p.OutStrides, OutStrides: p.InStrides, OutOffset: p.InOffset}
	b.out = append(b.out, &Copy{Out: b.arrays[array].Buffer, Parts: []Part{collapse(p)}})
}

func (b *bands) run(instr TileInstr) {
	if instr.Formula != nil {
		b.sweep(instr)
		return
	}
	queries, features := ir.Dim(b.step.Group)*b.queries, ir.Dim(b.arrays[instr.Out].Features)
	p, block := &Product{Batch: b.step.Stack, N: features}, Block{M: queries, Out: b.dense[instr.Out]}
	for _, term := range instr.Terms {
		k := b.keys
		switch instr.Op {
		case Score:
			p.TransB, p.N, k = true, b.keys, ir.Dim(b.arrays[term.B].Features)
		case OverQueries:
			p.TransA, block.M, k = true, b.keys, queries
		}
		block.Terms = append(block.Terms, Term{A: b.read(term.A), B: b.read(term.B), K: k})
	}
	p.Blocks = []Block{block}
	if b.out = append(b.out, p); instr.Op == OverKeys {
		b.store(instr.Out, block.Out, b.band)
	}
}

func (b *bands) sweep(instr TileInstr) {
	domain := ir.Shape{b.step.Stack * ir.Dim(b.step.Group), b.queries, b.keys}
	if instr.Op == SweepRow {
		domain = domain[:2]
	}
	last := len(domain) - 1
	f := &Fused{Outer: domain[:last-1], Rows: domain[last-1], Cols: domain[last], Loads: slices.Clone(instr.Formula.Loads), Code: instr.Formula.Code}
	walk := func(array int, reduces bool) (Access, *Walk) {
		shape := b.shape(array, b.band)[:len(domain)]
		if shape.Equal(domain) && !reduces {
			return Each, nil
		}
		return Strided, &Walk{Strides: shape.Strides()}
	}
	for i, load := range f.Loads {
		if load.InMemory() {
			f.Loads[i].Access, f.Loads[i].Walk = walk(load.Buffer, false)
			f.Loads[i].Buffer = b.read(load.Buffer)
		}
	}
	b.out = append(b.out, f)
	for _, store := range instr.Formula.Stores {
		array := store.Buffer
		store.Access, store.Walk = walk(array, store.Reduce != 0)
		store.Buffer = b.dense[array]
		if f.Stores = append(f.Stores, store); b.arrays[array].Residence == TileResult {
			b.store(array, store.Buffer, b.band)
		}
	}
}

// accumulate adds a band's product over its queries to that of the earlier ones.
func (b *bands) accumulate(array int, totals map[int][2]int) {
	whole, part := b.shape(array, band{keys: ir.Dim(b.step.Keys)}), b.shape(array, b.band)
	buffers, later := totals[array]
	if !later {
		buffers = [2]int{b.newBuffer(Buffer{Size: whole.Size()}), b.newBuffer(Buffer{Size: whole.Size()})}
		totals[array] = buffers
	}
	total, padded := buffers[0], buffers[0]
	if later {
		padded = buffers[1]
	}
	b.out = append(b.out, &Copy{Out: padded, Clear: b.keys != whole[2], Parts: []Part{
		collapse(Part{In: b.dense[array], Shape: part, InStrides: part.Strides(), OutStrides: whole.Strides(), OutOffset: b.key * whole[3]}),
	}})
	if later {
		b.out = append(b.out, &Fused{
			Rows: 1, Cols: whole.Size(), Loads: []Load{{Buffer: total}, {Buffer: padded}},
			Code: []Instr{{ir.Add, []int{0, 1}}}, Stores: []Store{{Buffer: total, Value: 2}},
		})
	}
}
