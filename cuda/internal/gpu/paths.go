package gpu

import (
	"fmt"
	"log"
	"slices"
	"strings"
	"unicode"
)

// Path is a set of fast paths. With none, formulas are interpreted, products use the
// tiled kernel, and the host starts each launch and copy in turn.
type Path uint8

// The fast paths, in the order in which they are checked.
const (
	Formulas  Path = 1 << iota // fused steps are compiled
	Tensor                     // large float32 products run on tensor cores
	BLAS                       // large products that no formula ends run in cuBLAS
	DNN                        // convolutions run in cuDNN
	Epilogues                  // an update runs inside the product that feeds it
	Graphs                     // a run that repeats is one graph
	Uploads                    // uploads overlap the work before them
	AllPaths  = 1<<len(pathNames) - 1
)

var pathNames = [...]string{"formulas", "tensor", "cublas", "cudnn", "endings", "graphs", "uploads"}

// OffVariable is the environment variable that lists the paths to do without.
const OffVariable = "VIOLIN_CUDA_OFF"

// Each returns the paths of the set, one by one.
func (p Path) Each() (each []Path) {
	for i := range pathNames {
		if one := Path(1 << i); p&one != 0 {
			each = append(each, one)
		}
	}
	return each
}

// String returns the list that ParsePaths reads.
func (p Path) String() string {
	var names []string
	for i, name := range pathNames {
		if p&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, ",")
}

// ParsePaths reads the value of OffVariable.
func ParsePaths(list string) (paths Path, err error) {
	for _, name := range strings.FieldsFunc(strings.ToLower(list), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		switch i := slices.Index(pathNames[:], name); {
		case name == "all":
			paths = AllPaths
		case i < 0:
			return 0, fmt.Errorf("%s names %q, and takes all or some of %v", OffVariable, name, Path(AllPaths))
		default:
			paths |= 1 << i
		}
	}
	return paths, nil
}

// Precision is what the factors of large float32 products are rounded to.
type Precision int

// The precisions. On tensor cores, Float32 takes three products of TF32 halves.
const (
	Float32 Precision = iota
	TF32
	BFloat16
)

// Options says which code a device uses.
type Options struct {
	Paths Path
	// Precision takes effect on tensor cores and in cuBLAS. cuDNN goes no lower than TF32.
	Precision Precision
	// Eager treats every product as large, so that small tests reach that code.
	Eager bool
}

func (o Options) has(p Path) bool { return o.Paths&p != 0 }

// kernel names the code that takes the large float32 products, and the coarsest factors in use.
func (o Options) kernel() string {
	factors := [...]string{Float32: "-3xtf32", TF32: "-tf32", BFloat16: "-bf16"}[o.Precision]
	switch {
	case o.has(Tensor) && !o.has(BLAS):
		return "tensor" + factors
	case o.has(BLAS) && (o.has(Tensor) || o.Precision != Float32):
		return "cublas" + factors
	case o.has(BLAS):
		return "cublas"
	}
	return "tiled"
}

// WhyOff returns the reason that a path is not in use, or "".
func (d *Device) WhyOff(p Path) string {
	if p == DNN {
		_ = d.admitDNN() // a failure stays with the device
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.off[p]
}

// Forgo turns paths off for a reason that needs no notice. The first reason is kept.
func (d *Device) Forgo(paths Path, reason string) {
	for _, p := range (paths & d.options.Paths).Each() {
		d.off[p] = reason
	}
	d.options.Paths &^= paths
}

// fallBack turns off a path that has failed, unless it took the card with it.
func (d *Device) fallBack(p Path, cause error) {
	if !d.check(d.card.Sync()) || !d.options.has(p) {
		return
	}
	if d.Forgo(p, cause.Error()); !d.onTrial {
		log.Printf("violin: %s goes on without its fast path %q: %v", d.name, p, cause)
	}
}

// blame adds to an error the paths that may have caused it.
func blame(err error, paths Path) error {
	if err == nil || paths == 0 {
		return err
	}
	return fmt.Errorf("%w; %s=%v does without the fast paths that were in use", err, OffVariable, paths)
}
