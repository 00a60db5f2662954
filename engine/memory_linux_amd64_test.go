package engine_test

import (
	"errors"
	"runtime"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ops"
	"github.com/violin/violin/internal/sys/hostmem"
)

// Go ends a process that runs out of memory, so each of these must ask first. No large block here is written to.
// The Arm tests run under qemu-user, which ignores this limit.
func TestWhatCannotFitUnderUlimitIsRefused(t *testing.T) {
	const n, room = 300_000_000, 600 << 20
	array := must(engine.NewArray(nil, tensor.Float32, n))
	large, flags := tensor.New(tensor.WithBacking(make([]float32, n))), tensor.New(tensor.WithBacking(make([]bool, n)))
	image := inputs(tensor.Float32, shape{1, 1, 3000, 3000})
	pixels := tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(1, 1, 3000, 3000))
	weight := G.NewVector(image[0].Graph(), tensor.Float32, G.WithShape(n), G.WithName("weight"), G.WithValue(large))

	var own syscall.Rlimit
	must(0, syscall.Getrlimit(syscall.RLIMIT_AS, &own))
	must(0, syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{Cur: must(must(procfs.Self()).NewStatus()).VmSize + room, Max: own.Max}))
	defer func() { must(0, syscall.Setrlimit(syscall.RLIMIT_AS, &own)) }()

	patches := must(engine.Import(image, must(G.Im2Col(image[0], shape{9, 9}, shape{0, 0}, shape{1, 1}, shape{1, 1}))))
	for name, err := range map[string]error{
		"Values":         errorOf(array.Values()),
		"Read":           errorOf(array.Read()),
		"Write":          array.Write(flags),
		"Const":          errorOf(ops.Const(image[0].Graph(), large)),
		"a held value":   errorOf(engine.Import(nil, weight)),
		"Im2Col":         errorOf(must(engine.Compile(patches, nil)).Run(pixels)),
		"Im2Col's NaN":   patches.FindNaN(pixels),
		"Im2Col's check": patches.CheckGradient(nil, pixels),
	} {
		if shortage := new(hostmem.ShortageError); !errors.As(err, &shortage) {
			t.Errorf("%s gave %v", name, err)
		}
	}
	runtime.KeepAlive([]any{array, large, flags})
}

func errorOf[T any](_ T, err error) error { return err }
