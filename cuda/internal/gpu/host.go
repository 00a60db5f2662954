package gpu

import (
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/cpu"
	"github.com/violin/violin/internal/compiler/plan"
)

// hostStep downloads its operands, has the CPU compute, and uploads the result. It waits
// for the card, so a program that has one launches its kernels one by one, and not as a graph.
type hostStep struct {
	*runner
	alone   backend.Runner
	buffers []int // of the arguments, the result last
	copies  []backend.View
}

func newHostStep(r *runner, s *plan.Linalg) (*hostStep, error) {
	host, err := cpu.New("", 0)
	if err != nil {
		return nil, err
	}
	alone, buffers := s.Alone(r.plan)
	h := &hostStep{runner: r, buffers: buffers, copies: make([]backend.View, len(buffers))}
	h.alone, err = host.Load(alone).NewRunner()
	return h, err
}

func (h *hostStep) bind(int) {}

// staged returns the host's copy of an argument, which grows as it must.
func (h *hostStep) staged(argument int) ([]byte, error) {
	bytes := h.bytes(h.buffers[argument])
	memory, _ := h.copies[argument].Memory.(*cpu.Memory)
	if memory == nil || len(memory.Bytes()) < bytes {
		var err error
		if memory, err = cpu.Alloc(bytes); err != nil {
			return nil, err
		}
		h.copies[argument].Memory = memory
	}
	return memory.Bytes()[:bytes], nil
}

func (h *hostStep) run() {
	h.stopWriting()
	h.fault = h.compute()
}

func (h *hostStep) compute() error {
	result := len(h.buffers) - 1
	for i, buffer := range h.buffers[:result] {
		data, err := h.staged(i)
		if err != nil || h.failure != nil || !h.check(h.card.Download(data, h.address(buffer))) {
			return err
		}
	}
	data, err := h.staged(result)
	if err != nil {
		return err
	}
	if err = h.alone.Run(h.rows, h.copies); err == nil {
		h.upload(h.address(h.buffers[result]), data)
	}
	return err
}
