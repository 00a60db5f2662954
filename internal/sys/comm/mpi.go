//go:build mpi

package comm

// #include <stdlib.h>
// #include "mpi_calls.h"
import "C"

import (
	"errors"
	"fmt"
	"io"
	"time"
	"unsafe"
)

// mpi implements Transport on MPI_COMM_WORLD.
type mpi struct {
	rank, size int
	guard      io.Writer
}

func openMPI() (Transport, error) {
	var rank, size C.int
	if C.violin_mpi_open(&rank, &size) != 0 {
		return nil, errors.New("MPI could not be started for calls from several threads in turn (MPI_THREAD_SERIALIZED)")
	}
	guard, err := startGuard(int(rank), int(size))
	return mpi{int(rank), int(size), guard}, err
}

func failure(code C.int) error {
	if code == 0 {
		return nil
	}
	return fmt.Errorf("MPI failed, as it does when a rank has died: %s", C.GoString(C.violin_mpi_explain(code)))
}

func (m mpi) Place() (rank, size int) { return m.rank, m.size }

// Start passes the address as a number, since MPI keeps it. Go does not move what is on its heap, and Pending holds the memory.
func (mpi) Start(data []byte, how Combination) (Request, error) {
	reply := C.violin_mpi_start(C.uintptr_t(uintptr(unsafe.Pointer(&data[0]))), C.int(len(data)), C.int(how))
	return Request(reply.value), failure(reply.code)
}

func (mpi) Await(r Request, patience time.Duration) (bool, error) {
	reply := C.violin_mpi_await(C.uintptr_t(r), C.double(patience.Seconds()))
	return reply.value != 0, failure(reply.code)
}

// Announce never frees its copy, which MPI may read until the process ends.
func (mpi) Announce(notice []byte) error {
	return failure(C.violin_mpi_announce(C.CBytes(notice), C.int(len(notice))))
}

func (mpi) Heard() (from int, notice []byte, err error) {
	reply := C.violin_mpi_probe()
	if reply.code != 0 || reply.value == 0 {
		return 0, nil, failure(reply.code)
	}
	notice = make([]byte, reply.value)
	return int(reply.rank), notice, failure(C.violin_mpi_receive(unsafe.Pointer(&notice[0]), C.int(len(notice)), reply.rank))
}

func (m mpi) Close(finished bool) {
	C.violin_mpi_close(C.bool(finished))
	_, _ = fmt.Fprintln(m.guard) // one that has gone can do no harm
}
