package cpu

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

// productCase is a product step. It has several blocks, several terms or an update, or none of these.
type productCase struct {
	heights, depths []int // of the blocks, and of the terms
	n               int
	transA, transB  bool
	update          bool // the result is subtracted from an array
}

// whole is a matrix of small whole numbers, whose products are exact in any order.
type whole[T float32 | float64] struct {
	values     []T
	rows, cols int
	transposed bool
}

func (m whole[T]) times(x []float64) []float64 {
	y, row, col := make([]float64, m.rows), m.cols, 1
	if m.transposed {
		row, col = 1, m.rows
	}
	for i := range y {
		for j, factor := range x {
			y[i] += float64(m.values[i*row+j*col]) * factor
		}
	}
	return y
}

// checkProduct holds a case to Freivalds' test, C x = A (B x), and returns its step.
func checkProduct[T float32 | float64](t *testing.T, level string, c productCase) *productStep {
	random, size := rand.New(rand.NewPCG(uint64(c.n), 1)), int(unsafe.Sizeof(T(0)))
	p, step := &plan.Plan{DType: ir.Float32}, &plan.Product{TransA: c.transA, TransB: c.transB, Batch: 1, N: ir.Dim(c.n)}
	if p.Steps = []plan.Step{step}; size == 8 {
		p.DType = ir.Float64
	}
	var matrices []whole[T]
	var views []backend.View
	add := func(rows, cols int, transposed bool) int {
		memory := fenced(t, rows*cols*size)
		m := whole[T]{unsafe.Slice((*T)(start(memory)), rows*cols), rows, cols, transposed}
		for i := range m.values {
			m.values[i] = T(random.Uint32()%5) - 2
		}
		matrices, views = append(matrices, m), append(views, backend.View{Memory: &Memory{memory}})
		p.Buffers, p.Inputs = append(p.Buffers, plan.Buffer{Size: ir.Dim(rows * cols)}), p.Inputs+1
		return p.Inputs - 1
	}
	x := make([]float64, c.n)
	for i := range x {
		x[i] = float64(1 + random.IntN(1000))
	}
	for _, k := range c.depths {
		add(k, c.n, c.transB)
	}
	var want [][]float64
	for _, m := range c.heights {
		block, sum, sign := plan.Block{M: ir.Dim(m), Out: add(m, c.n, false)}, make([]float64, m), 1.0
		if c.update {
			sum, sign = matrices[block.Out].times(x), -1
			step.Then = &plan.Fused{
				Loads:  []plan.Load{{Access: plan.Each, Buffer: block.Out}, {Access: plan.Produced}},
				Code:   []plan.Instr{{Op: ir.Sub, Args: []int{0, 1}}},
				Stores: []plan.Store{{Access: plan.Each, Buffer: block.Out, Value: 2}},
			}
		}
		for b, k := range c.depths {
			a := add(m, k, c.transA)
			block.Terms = append(block.Terms, plan.Term{A: a, B: b, K: ir.Dim(k)})
			for i, y := range matrices[a].times(matrices[b].times(x)) {
				sum[i] += sign * y
			}
		}
		step.Blocks, want = append(step.Blocks, block), append(want, sum)
	}
	kernels, err := kernel.For(level, p.DType)
	if err != nil {
		t.Fatal(err)
	}
	r := newRunner(&machine{Set: kernels, dtype: p.DType, threads: []int{1, 2, 3, 16}[c.n%4]}, p)
	if err := r.Run(1, views); err != nil {
		t.Fatal(err)
	}
	for i, block := range step.Blocks {
		if !slices.Equal(matrices[block.Out].times(x), want[i]) {
			t.Fatalf("block %d of %+v is wrong in %v", i, c, p.DType)
		}
	}
	return r.steps[0].(*productStep)
}

func TestProductsOfRandomShapes(t *testing.T) {
	for _, level := range kernel.Levels() {
		t.Run(level, func(t *testing.T) {
			random, cases := rand.New(rand.NewPCG(1, 2)), 600
			if testing.Short() {
				cases = 120
			}
			lengths := func(count int) (list []int) {
				for range count {
					list = append(list, 1+random.IntN(2<<random.IntN(8)))
				}
				return list
			}
			for i := range cases {
				c := productCase{lengths(1), lengths(1 + random.IntN(3)), lengths(1)[0], i&1 != 0, i&2 != 0, i%3 == 0}
				if i%3 == 1 {
					c.heights, c.depths = lengths(3), lengths(1)
				}
				if long := []*int{&c.heights[0], &c.depths[0], &c.n}[random.IntN(3)]; i%5 == 0 {
					*long += random.IntN(5000)
				}
				if i&4 == 0 {
					checkProduct[float32](t, level, c)
				} else {
					checkProduct[float64](t, level, c)
				}
			}
		})
	}
}

// Each way to take a product starts at some size, which random shapes seldom reach.
func TestEachWayToTakeAProduct(t *testing.T) {
	type lengths = []int
	ways := []struct {
		name string
		productCase
		taken func(s *productStep) bool
	}{
		{"swapped", productCase{lengths{19, 7, 19}, lengths{1024}, 333, false, true, false},
			func(s *productStep) bool { return s.outers.swapped }},
		{"swapped terms", productCase{lengths{70}, lengths{333, 401}, 150, false, true, false},
			func(s *productStep) bool { return s.outers.swapped }},
		{"swapped update", productCase{lengths{2501}, lengths{70, 33}, 3, true, false, true},
			func(s *productStep) bool { return s.outers.turns() && s.outers.streamed }},
		{"small swapped update", productCase{lengths{45}, lengths{50}, 7, true, false, true},
			func(s *productStep) bool { return s.outers.turns() && !s.outers.streamed }},
		{"swapped parts", productCase{lengths{333}, lengths{2111}, 19, true, false, false},
			func(s *productStep) bool { return s.outers.swapped && s.parts > 1 && s.outers.taskSlabs() > 1 }},
		{"packed parts", productCase{lengths{47}, lengths{3001}, 201, false, false, false},
			func(s *productStep) bool { return s.outers.packB && s.parts > 1 && s.outers.taskSlabs() > 1 }},
		{"paired", productCase{lengths{29}, lengths{4102, 38}, 13, false, true, true},
			func(s *productStep) bool { return s.Lanes < 16 || s.outers.pairs != nil }},
		{"paired and swapped", productCase{lengths{5, 6, 5}, lengths{8210}, 101, false, true, false},
			func(s *productStep) bool { return s.outers.swapped && (s.Lanes < 16 || s.outers.pairs != nil) }},
		{"deep dots", productCase{lengths{9, 4}, lengths{8209}, 7, false, true, false},
			func(s *productStep) bool { return s.method == &s.dots && s.parts > 1 }},
		{"deep dots in bands", productCase{lengths{5, 2}, lengths{8209}, 71, false, true, false},
			func(s *productStep) bool { return s.method == &s.dots && s.parts > 1 && s.dots.bands > 1 }},
		{"deep outers", productCase{lengths{31, 20}, lengths{8209}, 17, false, true, false},
			func(s *productStep) bool { return s.method == &s.outers && s.parts > 1 }},
		{"deep gradient", productCase{lengths{9}, lengths{9001}, 13, true, false, false},
			func(s *productStep) bool { return s.method == &s.outers && s.parts > 1 }},
		{"update after the parts", productCase{lengths{33}, lengths{4001, 1500}, 30, true, false, true},
			func(s *productStep) bool { return s.parts > 1 && s.Then == nil && !s.outers.packB }},
		{"streamed", productCase{lengths{17}, lengths{70, 33}, 2500, true, false, true},
			func(s *productStep) bool { return s.outers.streamed }},
		{"prefetched update", productCase{lengths{901}, lengths{15, 14}, 301, true, false, true},
			func(s *productStep) bool { return slices.Equal(s.outers.later, []int{s.Blocks[0].Out}) }},
		{"several bands kept", productCase{lengths{450}, lengths{401}, 440, true, false, true},
			func(s *productStep) bool { return s.outers.block > s.outers.band && len(s.outers.slabs) > 1 }},
		{"gradient in parts", productCase{lengths{101}, lengths{1300, 1111}, 133, true, false, true},
			func(s *productStep) bool { return s.parts > 2 && s.outers.fetches }},
		{"left factor kept", productCase{lengths{103}, lengths{270, 41}, 701, true, false, true},
			func(s *productStep) bool { return s.outers.keepsA && len(s.strips) > 1 }},
		{"columns shared out", productCase{lengths{290}, lengths{70}, 271, false, true, false},
			func(s *productStep) bool { return s.outers.keepsB && s.outers.blocks > 1 }},
		{"fringe", productCase{lengths{47, 50}, lengths{523}, 34, false, true, false},
			func(s *productStep) bool { return s.outers.fringe == 2 }},
		{"fringe of an update", productCase{lengths{140}, lengths{300, 257}, 129, false, true, true},
			func(s *productStep) bool { return s.outers.fringe == 1 }},
		{"swapped fringe", productCase{lengths{11, 11, 11}, lengths{701}, 333, false, true, false},
			func(s *productStep) bool { return s.outers.swapped && s.outers.fringe == 1 }},
		{"too deep to keep", productCase{lengths{130}, lengths{9001, 4000}, 130, false, false, false},
			func(s *productStep) bool { return s.outers.packB && !s.outers.keepsB }},
	}
	for _, level := range kernel.Levels() {
		for _, way := range ways {
			t.Run(level+"/"+way.name, func(t *testing.T) {
				if s := checkProduct[float32](t, level, way.productCase); s.Compiled() && !way.taken(s) {
					t.Error("the case went another way")
				}
				checkProduct[float64](t, level, way.productCase)
			})
		}
	}
}

func TestStridesTooLongForAnInstruction(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a gigabyte")
	}
	const far = kernel.MaxStride/8 + 3
	for i, c := range []productCase{
		{[]int{2}, []int{far}, 2, false, true, false},
		{[]int{far}, []int{2}, 2, true, false, false},
		{[]int{2}, []int{2}, far, true, false, true},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			if s := checkProduct[float64](t, kernel.Levels()[0], c); s.outers.panel != 1 {
				t.Errorf("a panel has %d rows", s.outers.panel)
			}
		})
	}
}
