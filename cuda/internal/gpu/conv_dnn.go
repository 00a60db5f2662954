package gpu

import (
	"github.com/violin/violin/cuda/internal/kernels"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

const (
	// mostWorkspace bounds what an algorithm of cuDNN's may ask for.
	mostWorkspace = 1 << 30
	// mostCalls of cuDNN, one for each convolution of a stack, beat our own kernel.
	mostCalls = 8
)

// dnnConv gives a convolution to cuDNN.
type dnnConv struct {
	Algorithm
	calls     int
	bytes     [3]int // of each tensor, in one call
	copies    [3]int // the offset of room for an aligned copy, or -1 for a tensor that the plan has allocated
	workspace int
}

// buffers lists the step's tensors in the order of kernels.WritesResult and its kin.
func (s *convStep) buffers() [3]int { return [3]int{s.Result, s.Image, s.Filter} }

// bindDNN reports whether cuDNN takes the step. A shape that it has not met is listed for chooseAlgorithms.
func (s *convStep) bindDNN() bool {
	a, w, c := &s.args, s.Window, &s.dnn
	shape := ConvShape{
		Writes: a.Writes, Size: s.size, TF32: s.options.Precision != Float32 && s.dtype == ir.Float32,
		Batch: a.Batch, Groups: 1, Channels: a.Channels, Filters: a.Filters, Window: a.Window,
	}
	grouped := w.Interleaved.Image && w.Interleaved.Result || a.Batch == 1
	if c.calls = a.Stack; grouped {
		c.calls, shape.Groups = 1, a.Stack
	}
	planes := shape.Groups * s.size
	c.bytes = [3]int{planes * a.Batch * a.Filters * a.Outputs.Area.Value, planes * a.Batch * a.Channels * a.Pixels.Area.Value, planes * a.Filters * a.Channels * a.Taps.Area.Value}
	// It pads both edges alike, counts elements in 32 bits, and needs each call's tensors dense and aligned.
	symmetric, err := w.Fit(w.Pad)
	if !s.options.has(DNN) || err != nil || symmetric.Result != w.Result || max(c.bytes[0], c.bytes[1], c.bytes[2])/s.size > maxLength ||
		c.calls > mostCalls || c.calls > 1 && w.Interleaved != (ir.Interleaving{}) {
		return false
	}
	if s.dtype == ir.Float32 && !shape.TF32 && a.K > plan.LongInner { // only our kernel bounds the rounding of so long a sum
		return false
	}
	var known bool
	if c.Algorithm, known = s.library.algorithms[shape]; !known {
		s.convolutions = append(s.convolutions, shape)
	}
	if c.Number == 0 {
		return false
	}
	var l layout
	c.workspace = l.take(c.Workspace)
	for i, buffer := range s.buffers() {
		if c.copies[i] = -1; buffer < s.plan.Arguments() || c.calls > 1 && c.bytes[i]%kernels.SlotBytes != 0 {
			c.copies[i] = l.take(c.bytes[i])
		}
	}
	s.need(&s.temporary, l.bytes)
	return true
}

// chooseAlgorithms asks cuDNN about the shapes that the last binding met, and reports whether there were none.
func (m *machine) chooseAlgorithms() bool {
	for _, shape := range m.convolutions {
		if _, known := m.library.algorithms[shape]; !known {
			m.library.algorithms[shape] = m.card.Choose(shape, mostWorkspace)
		}
	}
	return len(m.convolutions) == 0
}

func (s *convStep) runDNN() {
	c, written := &s.dnn, s.args.Writes
	for turn := range c.calls {
		call := Convolution{Algorithm: c.Number, Workspace: s.temporary.at.Plus(c.workspace)}
		var home kernels.Address
		for i, buffer := range s.buffers() {
			at := s.address(buffer).Plus(turn * c.bytes[i])
			if call.Tensors[i] = at; c.copies[i] >= 0 && at%kernels.SlotBytes != 0 {
				call.Tensors[i] = s.temporary.at.Plus(c.copies[i])
			}
			if i == written {
				home = at
			} else {
				s.copyBytes(call.Tensors[i], at, c.bytes[i])
			}
		}
		s.flushMoves()
		s.call(Work{Convolution: call, path: DNN}, call.Tensors[:]...)
		s.copyBytes(home, call.Tensors[written], c.bytes[written])
		s.flushMoves()
	}
}
