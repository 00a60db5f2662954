package gpu

import (
	"fmt"

	"github.com/violin/violin/cuda/internal/kernels"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

// convStep runs a convolution, or one of its transposes, in cuDNN or as a product.
type convStep struct {
	*runner
	*plan.Conv
	kernel  kernels.Kernel
	args    kernels.ConvArgs
	grid    Grid
	partial partial // of the filter
	dnn     dnnConv
	inDNN   bool
}

func (s *convStep) bind(rows int) {
	a, w := &s.args, s.Window
	*a = kernels.ConvArgs{
		Stack: s.Stack.At(rows), Batch: s.Batch.At(rows), Channels: s.Channels, Filters: s.Filters, Window: windowOf(w),
		Pixels: kernels.NewGrid(w.Image), Taps: kernels.NewGrid(w.Size), Outputs: kernels.NewGrid(w.Result),
		Strides: [2]kernels.Divisor{kernels.NewDivisor(w.Stride[0]), kernels.NewDivisor(w.Stride[1])},
	}
	steps := func(interleaved bool, planes int) [2]int {
		if interleaved {
			return [2]int{planes, a.Stack * planes}
		}
		return [2]int{a.Batch * planes, planes}
	}
	a.ImageSteps, a.ResultSteps = steps(w.Interleaved.Image, a.Channels), steps(w.Interleaved.Result, a.Filters)
	pixels, taps, outputs := a.Pixels.Area.Value, a.Taps.Area.Value, a.Outputs.Area.Value
	switch s.Op {
	case ir.Conv:
		a.Writes, a.M, a.N, a.K = kernels.WritesResult, a.Filters, a.Batch*outputs, a.Channels*taps
	case ir.ConvImage:
		a.Writes, a.M, a.N, a.K = kernels.WritesImage, a.Channels, a.Batch*pixels, a.Filters*taps
	case ir.ConvFilter:
		a.Writes, a.M, a.N, a.K = kernels.WritesFilter, a.Filters, a.Channels*taps, a.Batch*outputs
	default:
		s.refuse(fmt.Errorf("the cuda back end has no lowering for %v", s.Op))
		return
	}
	if s.inDNN = s.bindDNN(); s.inDNN {
		return
	}
	s.limit(a.M, a.N, a.K, pixels, w.Image[0]+2*w.Pad[0], w.Image[1]+2*w.Pad[1], w.Stride[0], w.Stride[1])
	tiling := kernels.ConvSmall.Tiling(s.size)
	if s.options.Eager || min(a.M, a.N) > tiling.Edge {
		tiling = kernels.ConvLarge.Tiling(s.size)
	}
	a.Down, a.Across, a.SplitLength = ceilDiv(a.M, tiling.Edge), ceilDiv(a.N, tiling.Edge), a.K
	tiles := a.Stack * a.Down * a.Across
	if a.Writes == kernels.WritesFilter {
		a.SplitLength = roundUp(min(max(leastSplit, ceilDiv(a.K, ceilDiv(busyThreads/tiling.Threads, tiles))), s.longestChain(a.M, a.N, a.K)), tiling.Depth)
	}
	s.kernel, s.grid = tiling.Kernel, Grid{X: tiles, Y: ceilDiv(a.K, a.SplitLength), Threads: tiling.Threads, SharedBytes: tiling.SharedBytes(s.size)}
	if s.partial = (partial{parts: s.grid.Y, length: a.Stack * a.M * a.N}); s.grid.Y > 1 {
		s.need(&s.temporary, s.partial.parts*s.partial.length*s.size)
	}
}

func (s *convStep) run() {
	if s.inDNN {
		s.runDNN()
		return
	}
	a, split := &s.args, s.grid.Y > 1
	if a.Image, a.Filter, a.Result = s.address(s.Image), s.address(s.Filter), s.address(s.Result); split {
		a.Filter = s.temporary.at
	}
	if launch(s.machine, s.kernel, s.grid, a); split {
		s.combine(s.address(s.Filter), s.partial, false)
		s.flushCombines()
	}
}

func windowOf(w ir.Window) kernels.Window {
	return kernels.Window{Image: w.Image, Size: w.Size, Stride: w.Stride, Pad: w.Pad, Dilation: w.Dilation, Result: w.Result}
}
