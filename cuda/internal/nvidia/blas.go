//go:build cudadrv

package nvidia

// #include <stdlib.h>
// #include "blas.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"unsafe"

	"github.com/violin/violin/cuda/internal/gpu"
)

type blas = C.struct_violin_blas

// blasVariable holds the path of cuBLAS, or "off".
const blasVariable = "VIOLIN_CUBLAS"

// LoadBLAS loads the first cuBLAS that works with the driver, and reports whether
// there is one. It is an error if there is none and the user named one or wants TF32.
func (c *Card) LoadBLAS(tf32 bool) (bool, error) {
	if err := c.Enter(); err != nil {
		return false, err
	}
	defer c.Leave()
	switch named := os.Getenv(blasVariable); named {
	case "off":
	case "":
		for _, path := range blasPaths() {
			if c.openBLAS(path, tf32) == nil {
				return true, nil
			}
		}
	default:
		if err := c.openBLAS(named, tf32); err != nil {
			return false, fmt.Errorf("%s=%s cannot be loaded: %w", blasVariable, named, err)
		}
		return true, nil
	}
	if tf32 {
		return false, fmt.Errorf("TF32 needs cuBLAS 12 or 13; set %s to the path of libcublas.so", blasVariable)
	}
	return false, nil
}

// blasPaths lists the places to try: the loader's, a toolkit's, and those of Python's packages.
func blasPaths() []string {
	var prefixes []string
	for _, name := range []string{"CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"} {
		prefixes = append(prefixes, os.Getenv(name))
	}
	prefixes = append(prefixes, "/usr/local/cuda", "/opt/cuda")
	if python, err := exec.LookPath("python3"); err == nil {
		prefixes = append(prefixes, filepath.Dir(filepath.Dir(python)))
	}
	if home, err := os.UserHomeDir(); err == nil {
		prefixes = append(prefixes, filepath.Join(home, ".local"))
	}
	var paths []string
	for _, file := range []string{"libcublas.so.13", "libcublas.so.12"} {
		paths = append(paths, file)
		for _, prefix := range append(prefixes, "/usr/local") {
			for _, folder := range []string{"lib64", "lib", "lib/python3*/*-packages/nvidia/*/lib"} {
				if found, _ := filepath.Glob(filepath.Join(prefix, folder, file)); filepath.IsAbs(prefix) {
					paths = append(paths, found...)
				}
			}
		}
	}
	return paths
}

func (c *Card) openBLAS(path string, tf32 bool) error {
	name, loaded := C.CString(path), new(blas)
	defer C.free(unsafe.Pointer(name))
	if complaint := C.violin_blas_open(loaded, name, flag(tf32)); complaint != nil {
		return errors.New(C.GoString(complaint))
	}
	c.blas = loaded
	return nil
}

// Multiply implements gpu.Card. To cuBLAS a row-major matrix is its transpose, so it computes C' = B'A'.
func (c *Card) Multiply(g gpu.Gemm) error {
	complaint := C.violin_blas_multiply(c.blas, flag(g.Size == 8), flag(g.TransB), flag(g.TransA), flag(g.Add), C.int(g.Batch),
		C.int(g.N), C.int(g.M), C.int(g.K), C.ulonglong(g.B), C.ulonglong(g.A), C.ulonglong(g.C))
	if complaint == nil {
		return nil
	}
	// cuBLAS hides an earlier fault behind a status of its own.
	if err := c.Sync(); err != nil {
		return err
	}
	return fmt.Errorf("a product failed in cuBLAS (%s); %s=off does without it", C.GoString(complaint), blasVariable)
}

func flag(set bool) C.int {
	if set {
		return 1
	}
	return 0
}
