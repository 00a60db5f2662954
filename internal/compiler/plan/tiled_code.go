package plan

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// tileResult is a sink, and the node whose layout it is stored in: itself, or its only reader.
type tileResult struct{ sink, stored *ir.Node }

// factorOf is a matrix for each group, with a row of features for each query or for each key.
type factorOf struct {
	node                 *ir.Node
	perKey, featuresLast bool
}

// tileCoder writes a stage's code. Each round has the products that give scores, a sweep of the values that
// each query has, a sweep of the tile, and the products that read it. A reduction is known in the next round.
type tileCoder struct {
	*stage
	transposes  ir.Table[*ir.Node]
	first, last map[*tileValue]int // the rounds that need a value
	// rounded marks the values on which a tie depends. They are stored, so that no stage joins
	// one with a sum, and each finds the same maximum to the bit.
	rounded map[*tileValue]bool
	arrays  map[*tileValue]int
	factors map[factorOf]int
	live    []*tileValue // those that hold a tile
	idle    []int
}

func (s *stage) compile(transposes ir.Table[*ir.Node]) {
	c := &tileCoder{
		stage: s, transposes: transposes, first: map[*tileValue]int{}, last: map[*tileValue]int{},
		rounded: map[*tileValue]bool{}, arrays: map[*tileValue]int{}, factors: map[factorOf]int{},
	}
	rounds := 0
	for _, v := range slices.Backward(s.values) {
		// A tile is computed as late as it can be, and all else as early.
		if v.kind == reduced {
			c.first[v] = v.round - 1
		} else if !v.perKey {
			c.first[v] = v.round
		}
		rounds = max(rounds, c.first[v]+1)
		for _, in := range v.in {
			if first, needed := c.first[in]; !needed || c.first[v] < first {
				c.first[in] = c.first[v]
			}
			if c.last[in] = max(c.last[in], c.first[v]); v.kind == applied && v.perKey && !v.scored { // each sweep computes a mask again
				c.last[in] = max(c.last[in], c.last[v])
			}
			c.rounded[in] = c.rounded[in] || in.scored && (c.rounded[v] || v.node.Op == ir.ReduceMax || v.node.Op == ir.Equal)
		}
	}
	for round := range rounds {
		for _, v := range c.due(multiplied, round) {
			c.score(v)
		}
		for _, v := range c.due(drawn, round) {
			c.draw(v)
		}
		c.sweepRow(round)
		c.sweepTile(round)
		for _, v := range c.due(weighed, round) {
			c.weigh(v)
		}
		c.release(round, nil)
	}
}

func (c *tileCoder) due(kind valueKind, round int) []*tileValue {
	return slices.DeleteFunc(slices.Clone(c.values), func(v *tileValue) bool { return v.kind != kind || c.first[v] != round })
}

func (c *tileCoder) add(a TileArray) int {
	c.step.Arrays = append(c.step.Arrays, a)
	return len(c.step.Arrays) - 1
}

// hold gives v a tile.
func (c *tileCoder) hold(v *tileValue) int {
	if last := len(c.idle) - 1; last >= 0 {
		c.arrays[v], c.idle = c.idle[last], c.idle[:last]
	} else {
		c.arrays[v] = c.add(TileArray{Residence: LocalTile, Query: ir.Dim(c.Keys), Key: 1})
	}
	c.live = append(c.live, v)
	return c.arrays[v]
}

// release frees the tiles that no later round needs, but for some.
func (c *tileCoder) release(round int, kept []*tileValue) {
	c.live = slices.DeleteFunc(c.live, func(v *tileValue) bool {
		ended := c.last[v] <= round && !slices.Contains(kept, v)
		if ended {
			c.idle = append(c.idle, c.arrays[v])
		}
		return ended
	})
}

func (c *tileCoder) operand(n *ir.Node, a TileArray) int {
	if a.Buffer = slices.Index(c.operands, n); a.Buffer < 0 {
		a.Buffer, c.operands = len(c.operands), append(c.operands, n)
	}
	return c.add(a)
}

func (c *tileCoder) result(r tileResult, a TileArray) int {
	a.Residence, a.Buffer, c.results = TileResult, len(c.results), append(c.results, r)
	return c.add(a)
}

// placed returns the strides of a view of the scores that was admitted.
func (a *attention) placed(v view) (array TileArray) {
	array.Key, v, _ = v.peel(ir.Dim(a.Keys))
	array.Query, v, _ = v.peel(ir.Dim(a.queries))
	array.stack(v)
	return array
}

func (a *TileArray) stack(planes view) {
	a.Offset = planes.offset
	for _, r := range planes.used() {
		a.Planes, a.PlaneStrides = append(a.Planes, r.length), append(a.PlaneStrides, r.stride)
	}
}

// matrices returns the strides of a factor that lies as a view says, if a row or a column of it is contiguous.
func (c *tileCoder) matrices(f factorOf, v view) (a TileArray, ok bool) {
	rows, cols := f.node.Shape.Matrix(false)
	feature, v, across := v.peel(cols)
	position, v, down := v.peel(rows)
	if a.Features = int(cols); !f.featuresLast {
		a.Features, feature, position = int(rows), position, feature
	}
	if a.Feature, a.Query = feature, position; f.perKey {
		a.Query, a.Key = 0, position
	}
	a.Planes, a.PlaneStrides = ir.Shape{ir.Dim(c.step.Group)}, ir.Shape{a.Query * ir.Dim(c.queries)}
	a.stack(v)
	return a, across && down && (feature == 1 || position == 1)
}

func denseView(n *ir.Node) view { return view{runs: [maxRuns]run{{n.Shape.Size(), 1}}} }

// factor returns the array of an operand of a product, which is read through its transposes and slices.
func (c *tileCoder) factor(f factorOf) int {
	if array, ok := c.factors[f]; ok {
		return array
	}
	stored := f.node.Storage()
	source, offset, strides := seenThrough(stored)
	v, fits := newView(offset, stored.Shape, strides)
	a, ok := c.matrices(f, v)
	if !fits || !ok {
		source = stored
		a, _ = c.matrices(f, denseView(stored))
	}
	c.factors[f] = c.operand(source, a)
	return c.factors[f]
}

// product returns the array of a product's result, which is written as its only reader would transpose it.
func (c *tileCoder) product(f factorOf) int {
	if t := c.transposes[f.node.ID]; t != nil {
		strides := make(ir.Shape, len(t.Shape))
		for i, axis := range t.Perm() {
			strides[axis] = t.Shape.Strides()[i]
		}
		v, fits := newView(0, t.In[0].Shape, strides)
		if a, ok := c.matrices(f, v); fits && ok {
			return c.result(tileResult{f.node, t}, a)
		}
	}
	a, _ := c.matrices(f, denseView(f.node))
	return c.result(tileResult{f.node, f.node}, a)
}

func (c *tileCoder) score(v *tileValue) {
	instr, trans := TileInstr{Op: Score, Out: c.hold(v)}, v.node.Transposes()
	for pair := range slices.Chunk(v.node.In, 2) {
		instr.Terms = append(instr.Terms, Term{A: c.factor(factorOf{pair[0], false, !trans.A}), B: c.factor(factorOf{pair[1], true, trans.B})})
	}
	c.step.Code = append(c.step.Code, instr)
}

func (c *tileCoder) draw(v *tileValue) {
	keys := v.node.In[0]
	draws := &TileDraws{Keys: c.operand(keys, TileArray{}), Words: int(keys.Shape[1]), Draws: v.node.Shape[1], Place: c.placed(v.view)}
	c.step.Code = append(c.step.Code, TileInstr{Op: Draw, Out: c.hold(v), Draws: draws})
}

func (c *tileCoder) weigh(v *tileValue) {
	trans, other := v.node.Transposes(), 1
	overKeys, featuresLast := !trans.A, !trans.B
	if c.scores[v.node.In[0].ID] == nil {
		overKeys, featuresLast, other = trans.B, trans.A, 0
	}
	instr := TileInstr{Op: OverQueries, Out: c.product(factorOf{v.node, !overKeys, other == 1})}
	if overKeys {
		instr.Op = OverKeys
	}
	for i, tile := range v.in {
		instr.Terms = append(instr.Terms, Term{A: c.arrays[tile], B: c.factor(factorOf{v.node.In[2*i+other], overKeys, featuresLast})})
	}
	c.step.Code = append(c.step.Code, instr)
}

func (c *tileCoder) sweepRow(round int) {
	values := slices.DeleteFunc(c.due(applied, round), func(v *tileValue) bool { return v.perKey })
	if len(values) == 0 {
		return
	}
	f, numbers := c.formula(SweepRow, values)
	for _, v := range values {
		c.arrays[v] = c.add(TileArray{Residence: LocalRow, Query: 1})
		f.Stores = append(f.Stores, Store{Access: Each, Buffer: c.arrays[v], Value: numbers[v]})
	}
}

func (c *tileCoder) sweepTile(round int) {
	var weights, wanted []*tileValue
	for _, v := range c.due(weighed, round) {
		weights = append(weights, v.in...)
	}
	stored := slices.DeleteFunc(c.due(applied, round), func(v *tileValue) bool {
		return !v.scored || c.last[v] == round && !slices.Contains(weights, v) && (!c.rounded[v] || v.node.Op != ir.Mul)
	})
	reductions := c.due(reduced, round)
	for _, v := range reductions {
		wanted = append(wanted, v.in[0])
	}
	if wanted = append(wanted, stored...); len(wanted) == 0 {
		return
	}
	f, numbers := c.formula(SweepTile, wanted)
	c.release(round, weights)
	for _, v := range stored {
		f.Stores = append(f.Stores, Store{Access: Each, Buffer: c.hold(v), Value: numbers[v]})
	}
	for _, v := range reductions {
		c.arrays[v] = c.result(tileResult{v.node, v.node}, c.placed(perQuery(c.Scores)))
		f.Stores = append(f.Stores, Store{Access: PerRow, Reduce: v.node.Op, Buffer: c.arrays[v], Value: numbers[v.in[0]]})
	}
}

// formula adds a sweep that computes the wanted values from those in arrays. It stores nothing yet.
func (c *tileCoder) formula(op TileOp, wanted []*tileValue) (*Fused, map[*tileValue]int) {
	f, numbers := &Fused{}, map[*tileValue]int{}
	var computed []*tileValue
	var visit func(v *tileValue)
	visit = func(v *tileValue) {
		if _, seen := numbers[v]; seen {
			return
		}
		numbers[v] = len(f.Loads)
		if _, held := c.arrays[v]; held || v.kind != applied {
			f.Loads = append(f.Loads, c.load(op, v))
			return
		}
		for _, in := range v.in {
			visit(in)
		}
		computed = append(computed, v)
	}
	for _, v := range wanted {
		visit(v)
	}
	for _, v := range computed {
		instr := Instr{Op: v.node.Op}
		for _, in := range v.in {
			instr.Args = append(instr.Args, numbers[in])
		}
		numbers[v], f.Code = len(f.Loads)+len(f.Code), append(f.Code, instr)
	}
	c.step.Code = append(c.step.Code, TileInstr{Op: op, Formula: f})
	return f, numbers
}

func (c *tileCoder) load(op TileOp, v *tileValue) Load {
	if v.kind == filled {
		return Load{Access: Immediate, Value: v.node.Value()}
	}
	if _, held := c.arrays[v]; !held {
		c.arrays[v] = c.operand(v.node, c.placed(v.view))
	}
	load := Load{Access: Each, Buffer: c.arrays[v]}
	switch a := c.step.Arrays[load.Buffer]; {
	case a.Query == 0 && a.Key == 0:
		load.Access = Once
	case a.Query == 0:
		load.Access = PerCol
	case a.Key == 0 && op == SweepTile:
		load.Access = PerRow
	}
	return load
}
