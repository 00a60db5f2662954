//go:build cudadrv

package nvidia

// #include "link.h"
import "C"

import (
	"unsafe"

	"github.com/violin/violin/cuda/internal/kernels"
)

// link is NCCL, with the count of its sums.
type link struct {
	library *C.struct_violin_link
	turn    uint16
}

// LoadNCCL implements gpu.Linker.
func (c *Card) LoadNCCL() (whyNot string, err error) {
	var loaded *C.struct_violin_link
	whyNot, err = c.load(library{"NCCL 2", "VIOLIN_NCCL", []string{"libnccl.so.2"}}, func(path *C.char) *C.char { return C.violin_link_open(&loaded, path) })
	c.link.library = loaded
	return whyNot, err
}

// Invite implements gpu.Linker.
func (c *Card) Invite(name []byte) error {
	return c.complained("NCCL could not name a group", C.violin_link_invite(c.link.library, unsafe.Pointer(&name[0])))
}

// Link implements gpu.Linker.
func (c *Card) Link(name []byte, rank, size int) error {
	return c.complained("NCCL could not join the ranks, each of which needs a GPU of its own", C.violin_link_join(c.link.library, unsafe.Pointer(&name[0]), C.int(rank), C.int(size)))
}

// StartSum implements gpu.Linker.
func (c *Card) StartSum(at kernels.Address, count, size int) (turn int, err error) {
	c.link.turn++
	complaint := C.violin_link_start(c.link.library, C.CUdeviceptr(at), C.size_t(count), flag(size == 8), C.int(c.link.turn), handle(c.stream))
	return int(c.link.turn), c.complained(failedSum, complaint)
}

// FinishSum implements gpu.Linker.
func (c *Card) FinishSum(turn int) error {
	return c.complained(failedSum, C.violin_link_finish(c.link.library, C.int(turn), handle(c.stream)))
}

const failedSum = "a sum failed in NCCL, which VIOLIN_NCCL=off does without"
