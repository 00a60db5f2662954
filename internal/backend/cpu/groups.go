package cpu

import (
	"slices"

	"github.com/violin/violin/internal/compiler/plan"
)

// images returns the planes that one convolution of the stack has in the image.
func (c *convolution) images(stack int) planes {
	return c.stacked(c.Image, c.Channels, c.Window.Image, c.Window.Interleaved.Image, stack)
}

// results is images for the result.
func (c *convolution) results(stack int) planes {
	return c.stacked(c.Result, c.Filters, c.Window.Result, c.Window.Interleaved.Result, stack)
}

func (c *convolution) stacked(buffer, channels int, size [2]int, interleaved bool, stack int) planes {
	if interleaved {
		return c.planes(buffer, c.stack*channels, size).from(0, stack*channels)
	}
	return c.planes(buffer, channels, size).from(stack*c.batch, 0)
}

// method is a way to do a convolution that suits only some shapes.
type method interface {
	step
	suits(rows int) bool
}

// methodStep takes the first method that suits a number of rows, or else the dense convolution.
type methodStep struct {
	step
	methods []method
	dense   step
}

func newMethodStep(r *runner, c *plan.Conv) step {
	shared := convolution{runner: r, Conv: c}
	return &methodStep{methods: []method{&laneStep{convolution: shared}}, dense: newConvStep(r, c)}
}

func (s *methodStep) bind(rows int) {
	s.step = s.dense
	if i := slices.IndexFunc(s.methods, func(m method) bool { return m.suits(rows) }); i >= 0 {
		s.step = s.methods[i]
	}
	s.step.bind(rows)
}
