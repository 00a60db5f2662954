package cpu

import "slices"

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

func pickMethod(c convolution) step {
	var methods []method
	if planes := c.Channels * c.Filters; c.Compiled() && (c.Stack != 1 && planes <= lanePlanes || planes == 1) {
		methods = append(methods, &laneStep{convolution: c})
	}
	if area(c.Window.Size) == 1 {
		methods = append(methods, &mixStep{mixing: mixing{convolution: c}}, &mixFilterStep{mixing: mixing{convolution: c}})
	}
	if methods == nil {
		return pickConvStep(c)
	}
	return &methodStep{methods: methods, dense: pickConvStep(c)}
}

func (s *methodStep) bind(rows int) {
	s.step = s.dense
	if i := slices.IndexFunc(s.methods, func(m method) bool { return m.suits(rows) }); i >= 0 {
		s.step = s.methods[i]
	}
	s.step.bind(rows)
}
