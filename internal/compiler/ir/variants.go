package ir

import "fmt"

// Variants keeps what has been made of a function, such as a program, for each set of the
// lengths that a plan of it depends on. It serves one goroutine at a time.
type Variants[T any] struct {
	f        *Func
	symbolic bool
	fixed    bool // the rows decide too
	build    func(planned *Func) (T, error)
	made     map[string]T      // by the lengths that decide
	keys     map[string]string // those, by the lengths of all the axes
}

// NewVariants returns the variants that build makes of f, once it is no longer symbolic.
func NewVariants[T any](f *Func, build func(planned *Func) (T, error)) *Variants[T] {
	return &Variants[T]{f: f, symbolic: f.Symbolic(), build: build, made: map[string]T{}, keys: map[string]string{}}
}

// Fix makes a variant for each number of rows too.
func (v *Variants[T]) Fix() { v.symbolic, v.fixed = true, true }

// Many reports whether the variant depends on the lengths at all.
func (v *Variants[T]) Many() bool { return v.symbolic }

// For returns the variant for the lengths of all the axes.
func (v *Variants[T]) For(all Lengths) (made T, err error) {
	name, key, planned := "", "", v.f
	if v.symbolic {
		name = fmt.Sprint(all)
	}
	if key, known := v.keys[name]; known {
		return v.made[key], nil
	}
	deciding := all
	if v.fixed {
		key = name
	} else if v.symbolic {
		if deciding, err = v.f.Deciding(all); err != nil {
			return made, err
		}
		key = fmt.Sprint(deciding)
	}
	made, known := v.made[key]
	if !known && v.symbolic {
		planned, err = v.f.Resize(deciding, v.f.dtype)
	}
	if !known && err == nil {
		made, err = v.build(planned)
	}
	if err == nil {
		v.made[key], v.keys[name] = made, key
	}
	return made, err
}
