package engine

import (
	"slices"
	"sync"

	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/compiler/ir"
)

// maxVariants bounds the programs of one function that keep their work buffers between runs.
const maxVariants = 16

// variants runs a function that must be compiled for each length of some axes.
type variants struct {
	f *ir.Func

	mutex    sync.Mutex
	programs *ir.Variants[*Program]
	recent   []*Program // those with work buffers, the last used last
}

func newVariants(f *ir.Func, on *Backend) *variants {
	return &variants{f: f, programs: ir.NewVariants(f, func(planned *ir.Func) (*Program, error) { return prepare(planned, on) })}
}

// with calls use on the program for the arguments' lengths.
func with[T interface{ Shape() tensor.Shape }](v *variants, args []T, use func(*Program) error) error {
	all, err := lengths(v.f, args)
	if err != nil {
		return err
	}
	v.mutex.Lock()
	program, err := v.programs.For(all)
	v.mutex.Unlock()
	if err != nil {
		return err
	}
	defer v.used(program)
	return use(program)
}

func (v *variants) used(program *Program) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	v.recent = append(slices.DeleteFunc(v.recent, func(p *Program) bool { return p == program }), program)
	if len(v.recent) > maxVariants {
		v.recent[0].Close()
		v.recent = slices.Delete(v.recent, 0, 1)
	}
}

// close releases the programs' memory. A nil v is ignored.
func (v *variants) close() {
	if v == nil {
		return
	}
	v.mutex.Lock()
	defer v.mutex.Unlock()
	for _, program := range v.recent {
		program.Close()
	}
}
