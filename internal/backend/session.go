package backend

import (
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/internal/sys/raw"
)

// Session runs a compiled function on values in main memory, for one goroutine
// at a time. It copies them to and from the device unless that can borrow them.
type Session struct {
	device Device
	f      *ir.Func
	runner Runner
	args   []View
	held   []int // the bytes allocated for each argument
}

// NewSession prepares to run f, as compiled for the device with no state.
func NewSession(d Device, f *ir.Func, compiled Compiled) (*Session, error) {
	runner, err := compiled.NewRunner()
	if err != nil {
		return nil, err
	}
	count := len(f.Inputs()) + len(f.Outputs())
	return &Session{device: d, f: f, runner: runner, args: make([]View, count), held: make([]int, count)}, nil
}

// Open compiles f and returns a session for it.
func Open(d Device, f *ir.Func) (*Session, error) {
	compiled, err := d.Compile(f, 0)
	if err != nil {
		return nil, err
	}
	return NewSession(d, f, compiled)
}

// Run returns new memory that holds the outputs.
func (s *Session) Run(rows int, inputs [][]byte) ([][]byte, error) {
	data := append(make([][]byte, 0, len(s.args)), inputs...)
	for _, out := range s.f.Outputs() {
		bytes := out.Shape.Size().At(rows) * s.f.DType().Size()
		if err := hostmem.Reserve(int64(bytes)); err != nil {
			return nil, err
		}
		data = append(data, raw.NewBytes(bytes))
	}
	if borrower, ok := s.device.(Borrower); ok {
		for i := range data {
			s.args[i].Memory = borrower.Borrow(data[i])
		}
		defer clear(s.args)
		return data[len(inputs):], s.runner.Run(rows, s.args)
	}
	for i := range data {
		if err := s.hold(i, len(data[i])); err != nil {
			return nil, err
		}
	}
	for i, input := range inputs {
		if err := s.args[i].Memory.Write(0, input); err != nil {
			return nil, err
		}
	}
	if err := s.runner.Run(rows, s.args); err != nil {
		return nil, err
	}
	for i := len(inputs); i < len(data); i++ {
		if err := s.args[i].Memory.Read(0, data[i]); err != nil {
			return nil, err
		}
	}
	return data[len(inputs):], nil
}

// Floats is Run for float64 values, whatever the function's type.
func (s *Session) Floats(rows int, inputs ...[]float64) ([][]float64, error) {
	data := make([][]byte, len(inputs))
	for i, values := range inputs {
		if err := s.reserveConverted(4 * len(values)); err != nil {
			return nil, err
		}
		data[i] = Encode(s.f.DType(), values)
	}
	data, err := s.Run(rows, data)
	if err != nil {
		return nil, err
	}
	outputs := make([][]float64, len(data))
	for i := range data {
		if err := s.reserveConverted(2 * len(data[i])); err != nil {
			return nil, err
		}
		outputs[i] = Decode(s.f.DType(), data[i])
	}
	return outputs, nil
}

// reserveConverted asks for the bytes of a copy that only float32 needs.
func (s *Session) reserveConverted(bytes int) error {
	if s.f.DType() == ir.Float64 {
		return nil
	}
	return hostmem.Reserve(int64(bytes))
}

func (s *Session) hold(i, bytes int) error {
	if bytes <= s.held[i] {
		return nil
	}
	memory, err := s.device.Alloc(bytes)
	if err != nil {
		return err
	}
	if s.held[i] > 0 {
		s.args[i].Memory.Free()
	}
	s.args[i].Memory, s.held[i] = memory, bytes
	return nil
}

// Free releases what the session holds on the device. A nil session is ignored.
func (s *Session) Free() {
	if s == nil {
		return
	}
	s.runner.Free()
	for i, bytes := range s.held {
		if bytes > 0 {
			s.args[i].Memory.Free()
		}
	}
	clear(s.held)
}
