package engine

import (
	"fmt"
	"sync"

	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/compiler/ir"
)

// maxVariants bounds the programs kept for one function, and so their work buffers.
const maxVariants = 16

// variants runs a function that must be compiled for each length of some axes.
type variants struct {
	f  *ir.Func
	on *Backend

	mutex    sync.Mutex
	programs map[string]*Program // by the lengths that they were compiled for
	keys     map[string]string   // those, by the lengths of all the axes
}

// with calls use on the program for the arguments' lengths.
func with[T interface{ Shape() tensor.Shape }](v *variants, args []T, use func(*Program) error) error {
	all, err := lengths(v.f, args)
	if err != nil {
		return err
	}
	program, kept, err := v.program(all)
	if err != nil {
		return err
	}
	if !kept {
		defer program.Close()
	}
	return use(program)
}

func (v *variants) program(all ir.Lengths) (program *Program, kept bool, err error) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	name := fmt.Sprint(all)
	if program = v.programs[v.keys[name]]; program != nil {
		return program, true, nil
	}
	deciding, err := v.f.Deciding(all)
	if err != nil {
		return nil, false, err
	}
	key := fmt.Sprint(deciding)
	if program = v.programs[key]; program == nil {
		f, err := v.f.Resize(deciding, v.f.DType())
		if err != nil {
			return nil, false, err
		}
		if program, err = prepare(f, v.on); err != nil || len(v.programs) == maxVariants {
			return program, false, err
		}
	}
	v.programs[key], v.keys[name] = program, key
	return program, true, nil
}

// close releases the programs' memory. A nil v is ignored.
func (v *variants) close() {
	if v == nil {
		return
	}
	v.mutex.Lock()
	defer v.mutex.Unlock()
	for _, program := range v.programs {
		program.Close()
	}
}
