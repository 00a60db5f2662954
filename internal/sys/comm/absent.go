//go:build !mpi

package comm

import "errors"

func openMPI() (Transport, error) {
	return nil, errors.New(`this process is one of several ranks, but was built without MPI; build it with "make mpi", or with the tag mpi`)
}
