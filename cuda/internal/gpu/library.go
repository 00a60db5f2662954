package gpu

import (
	"strings"

	"github.com/violin/violin/cuda/internal/kernels"
	"github.com/violin/violin/cuda/internal/ptx"
)

// library holds what the driver has compiled for a card. Nothing is unloaded, and the
// driver keeps a cache of its own on disk.
type library struct {
	fixed      [2][kernels.Count]*Function // for 4 and 8 bytes an element
	formulas   map[string]*Function
	ended      map[epilogueKernel]*Function
	algorithms map[ConvShape]Algorithm
}

// epilogueKernel is a product with the code of an epilogue.
type epilogueKernel struct {
	kernel   kernels.Kernel
	size     int
	epilogue string
}

func newLibrary() *library {
	return &library{formulas: map[string]*Function{}, ended: map[epilogueKernel]*Function{}, algorithms: map[ConvShape]Algorithm{}}
}

func (d *Device) load(k epilogueKernel) (*Function, error) {
	sharedBytes := sharedLimit
	if k.kernel.OnTensorCores() {
		sharedBytes = k.kernel.Tiling(k.size).SharedBytes(k.size)
	}
	functions, err := d.card.Load(k.kernel.Module(k.size, k.epilogue), sharedBytes, k.kernel.Name(k.size))
	if err != nil {
		return nil, err
	}
	return functions[0], nil
}

// function returns one of the fixed kernels, which is compiled when it is first needed.
func (m *machine) function(k kernels.Kernel) *Function {
	f := &m.library.fixed[m.size/8][k]
	if *f == nil && m.failure == nil {
		var err error
		*f, err = m.load(epilogueKernel{kernel: k, size: m.size})
		m.check(blame(err, pathOf(k)))
	}
	return *f
}

func pathOf(k kernels.Kernel) Path {
	if k.OnTensorCores() {
		return Tensor
	}
	return 0
}

// formula is a fused step's own kernel.
type formula struct {
	ptx.Source
	function *Function
}

// epilogue is a product's kernel that runs a fused step.
type epilogue struct {
	epilogueKernel
	function *Function
}

// compile loads the generated kernels of the last binding. If the driver refuses
// one, its path is turned off. It returns false if the steps must be bound again.
func (m *machine) compile() bool {
	if !m.chooseAlgorithms() {
		return false
	}
	if err := m.compileFormulas(); err != nil {
		m.fallBack(Formulas, err)
		return false
	}
	for _, e := range m.epilogues {
		if e.function = m.library.ended[e.epilogueKernel]; e.function != nil {
			continue
		}
		var err error
		if e.function, err = m.load(e.epilogueKernel); err != nil {
			m.fallBack(Epilogues, err)
			return false
		}
		m.library.ended[e.epilogueKernel] = e.function
	}
	return true
}

// compileFormulas puts all that are new in one module, as each call of the compiler has a fixed cost.
func (m *machine) compileFormulas() error {
	var names []string
	var text strings.Builder
	known, listed := m.library.formulas, map[string]bool{}
	for _, f := range m.formulas {
		if known[f.Entry] == nil && !listed[f.Entry] {
			names, listed[f.Entry] = append(names, f.Entry), true
			text.WriteString(f.Text)
		}
	}
	if names != nil {
		functions, err := m.card.Load(kernels.Link(text.String()), 0, names...)
		if err != nil {
			return err
		}
		for _, function := range functions {
			known[function.Name] = function
		}
	}
	for _, f := range m.formulas {
		f.function = known[f.Entry]
	}
	return nil
}
