//go:build cudadrv

package nvidia

// #include <stdlib.h>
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

// library is one of NVIDIA's that the back end can do without.
type library struct {
	title    string
	variable string   // of the environment, which holds its path or "off"
	files    []string // the newest first
}

// load opens the first copy of a library that works with the driver, or says why there is none.
// It is an error if the user named one that cannot be loaded.
func (c *Card) load(l library, open func(path *C.char) (complaint *C.char)) (whyNot string, err error) {
	if err := c.Enter(); err != nil {
		return "", err
	}
	defer c.Leave()
	try := func(path string) *C.char {
		name := C.CString(path)
		defer C.free(unsafe.Pointer(name))
		return open(name)
	}
	switch named := os.Getenv(l.variable); named {
	case "off":
		return l.variable + " is off", nil
	case "":
		whyNot = "no " + l.title + " was found"
		for _, path := range l.places() {
			if complaint := try(path); complaint == nil {
				return "", nil
			} else if filepath.IsAbs(path) { // and so it exists
				whyNot = fmt.Sprintf("%s cannot be loaded: %s", path, C.GoString(complaint))
			}
		}
		return whyNot, nil
	default:
		if complaint := try(named); complaint != nil {
			return "", fmt.Errorf("%s=%s cannot be loaded: %s", l.variable, named, C.GoString(complaint))
		}
		return "", nil
	}
}

// places lists where to try a library: the loader's, a toolkit's, and those of Python's packages.
func (l library) places() []string {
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
	for _, file := range l.files {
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

// complained returns the error for a library's complaint, if there is one. A library hides an
// earlier fault behind a status of its own. During a capture the wait is refused.
func (c *Card) complained(what string, complaint *C.char) error {
	if complaint == nil {
		return nil
	}
	if err := c.Sync(); errors.Is(err, gpu.ErrFault) {
		return err
	}
	return fmt.Errorf("%s (%s)", what, C.GoString(complaint))
}

func flag(set bool) C.int {
	if set {
		return 1
	}
	return 0
}
