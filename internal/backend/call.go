package backend

import (
	"fmt"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// Call runs a program on arrays, for one goroutine at a time. It keeps its arguments
// between runs and checks only those that have changed, so a steady run allocates nothing.
type Call struct {
	program  *Program
	nodes    []*ir.Node // the inputs and then the outputs, as are the next two
	arrays   []*Array
	changed  []bool
	stale    bool
	replaces []int
	splits   []Split
	rows     int
	variant  *variant
	runners  map[*variant]Runner
	runner   Runner
	views    []View
}

// NewCall returns a call that has no arguments yet.
func (p *Program) NewCall() *Call {
	nodes := slices.Concat(p.Func.Inputs(), p.Func.Outputs())
	return &Call{
		program: p, nodes: nodes, arrays: make([]*Array, len(nodes)), changed: slices.Repeat([]bool{true}, len(nodes)), stale: true,
		replaces: make([]int, len(p.Func.Outputs())), splits: make([]Split, len(nodes)), runners: map[*variant]Runner{},
	}
}

// SetInput gives input i.
func (c *Call) SetInput(i int, a *Array) {
	if c.arrays[i] != a {
		c.arrays[i], c.changed[i], c.stale = a, true, true
	}
}

// SetOutput says where output i goes. If that is an input's array, it is updated in place.
func (c *Call) SetOutput(i int, a *Array) { c.SetInput(c.inputs()+i, a) }

func (c *Call) inputs() int { return len(c.nodes) - len(c.replaces) }

func (c *Call) name(i int) string {
	if i < c.inputs() {
		return "input " + c.nodes[i].Label
	}
	return fmt.Sprint("output ", i-c.inputs())
}

// Run starts the program. It need not wait for the device.
func (c *Call) Run() error {
	for i, a := range c.arrays {
		if err := a.Check(); err != nil {
			return fmt.Errorf("%s: %w", c.name(i), err)
		}
	}
	if c.stale {
		err := c.bind()
		c.stale = err != nil
		for i := range c.changed {
			c.changed[i] = c.stale
		}
		if err != nil {
			return err
		}
	}
	return c.runner.Run(c.rows, c.views)
}

func (c *Call) bind() (err error) {
	c.rows = 0
	for i, a := range c.arrays {
		n, f := c.nodes[i], c.program.Func
		if !Fits(a.shape, n.Shape, &c.rows) || a.dtype != f.DType() {
			return fmt.Errorf("%s is %v with shape %v, but was given %v with shape %v",
				c.name(i), f.DType(), ir.ShapeOf(n.Shape.At(max(c.rows, 1))...), a.dtype, a.shape)
		}
		if here := c.program.Device; c.changed[i] && !ShareMemory(a.Device(), here) {
			return fmt.Errorf("%s lives on another back end (%s) than the program (%s)", c.name(i), a.Device().Name(), here.Name())
		}
		c.splits[i] = a.Split()
	}
	c.rows = max(c.rows, 1)
	if err := c.findUpdates(); err != nil {
		return err
	}
	if c.variant == nil || !slices.Equal(c.variant.replaces, c.replaces) || !slices.Equal(c.variant.splits, c.splits) {
		if c.variant, err = c.program.variant(c.replaces, c.splits); err != nil {
			return err
		}
	}
	if c.runner = c.runners[c.variant]; c.runner == nil {
		if c.runner, err = c.variant.NewRunner(); err != nil {
			return err
		}
		c.runners[c.variant] = c.runner
	}
	c.views = c.views[:0]
	for _, i := range c.variant.order {
		c.views = append(c.views, c.arrays[i].From(0))
	}
	return nil
}

// findUpdates notes the input that each output is, and refuses any other overlap with an output.
func (c *Call) findUpdates() error {
	inputs := c.inputs()
	for out, in := range c.replaces {
		if c.changed[inputs+out] || in != NoInput && c.changed[in] {
			c.replaces[out] = NoInput
		}
	}
	for i := range c.arrays {
		for j := 0; j < len(c.arrays) && c.changed[i]; j++ {
			first, last := min(i, j), max(i, j)
			a, b := c.arrays[first], c.arrays[last]
			if i == j || last < inputs || !a.overlaps(b) {
				continue
			}
			known := &c.replaces[last-inputs]
			if first >= inputs || a.offset != b.offset || !c.nodes[first].Shape.Equal(c.nodes[last].Shape) || *known != NoInput && *known != first {
				return fmt.Errorf("%s overlaps %s; an output may be the very array of one input of its shape, and must overlap nothing else", c.name(last), c.name(first))
			}
			*known = first
		}
	}
	return nil
}

// Free releases the work buffers. The call may still be run.
func (c *Call) Free() {
	for _, runner := range c.runners {
		runner.Free()
	}
	clear(c.runners)
	c.stale = true
}

// ShareMemory reports whether one device can compute on the other's arrays.
func ShareMemory(a, b Device) bool { return a == b || a.Name() == "cpu" && b.Name() == "cpu" }

// Fits reports whether a value of shape got can stand for one of shape want. If rows
// is 0, the first shape that varies sets it.
func Fits(got, want ir.Shape, rows *int) bool {
	if *rows == 0 && want.Varies() {
		*rows = max(1, int(got.Size()/-want.Size()))
	}
	// The tensor package often drops or adds the axes of a single element.
	return got.Size() == 1 && want.Size().At(*rows) == 1 ||
		slices.EqualFunc(got, want, func(g, w ir.Dim) bool { return int(g) == w.At(*rows) })
}
