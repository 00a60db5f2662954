package cpu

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
