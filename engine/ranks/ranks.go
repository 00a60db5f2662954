// Package ranks trains one model on several processes, which mpiexec or srun has started.
//
// Every rank runs the same program on the same data, and makes the same calls in the same order, from one
// goroutine at a time. A back end from [Group.ByRows] or [Group.ByWidth] then shares out the work, and the
// results are those of one process but for rounding. MPI needs cgo and the build tag mpi.
package ranks

import (
	"context"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/cpu"
	"github.com/violin/violin/internal/sys/comm"
)

// Group is the processes of a job. A nil Group is one process on its own, and has all the methods.
type Group comm.Group

// World returns the job that a launcher has started, or nil if this process is on its own. It is an
// error if there are several processes and the program was built without MPI.
func World() (*Group, error) {
	g, err := comm.World()
	return (*Group)(g), err
}

// Of returns the group that shares a back end, or nil.
func Of(on *engine.Backend) *Group { return (*Group)((*backend.Handle)(on).Team().Group) }

// IsByWidth reports whether a back end gives each of several ranks a part of the parameters.
func IsByWidth(on *engine.Backend) bool { return (*backend.Handle)(on).Team().ByWidth }

func (g *Group) inner() *comm.Group { return (*comm.Group)(g) }

// Rank returns this process's number, from 0.
func (g *Group) Rank() int { return g.inner().Rank() }

// Size returns the number of ranks.
func (g *Group) Size() int { return g.inner().Size() }

// LocalRank returns this process's number among those on its machine, which suits as the index of its GPU.
func (g *Group) LocalRank() int { return g.inner().LocalRank() }

// ByRows returns a back end on which each rank has all the weights, and takes a part of each batch of a
// trainer, or of the data of a curvature operator. For nil it uses this rank's share of the machine's cores.
func (g *Group) ByRows(on *engine.Backend) (*engine.Backend, error) { return g.share(on, false) }

// ByWidth is like ByRows, but each rank holds a slice of the hidden units of the dense layers, with
// their optimiser's state, and takes the whole of each batch.
func (g *Group) ByWidth(on *engine.Backend) (*engine.Backend, error) { return g.share(on, true) }

func (g *Group) share(on *engine.Backend, byWidth bool) (_ *engine.Backend, err error) {
	if g.Size() == 1 {
		return on, nil
	}
	if on == nil {
		if on, err = engine.CPU(engine.CPUSettings{Threads: g.inner().Threads()}); err != nil {
			return nil, err
		}
	}
	device := cpu.OrDefault((*backend.Handle)(on))
	// What every rank computes for itself must agree to the bit, or their copies of a weight would drift apart.
	if err := g.inner().Same("the kernels, which must round alike", device.Kernel()); err != nil {
		return nil, err
	}
	if joiner, joins := device.(interface{ Join(*comm.Group) error }); joins {
		if err := joiner.Join(g.inner()); err != nil {
			return nil, err
		}
	}
	return (*engine.Backend)(backend.Team{Group: g.inner(), ByWidth: byWidth}.Handle(device)), nil
}

// Agree returns an error on every rank if any gives one. After work that only one rank does, such as
// writing a file, it also makes the others wait.
func (g *Group) Agree(err error) error { return g.inner().Agree(err) }

// Cancelled is ctx.Err, made the same on all ranks, since a signal reaches each at its own time.
func (g *Group) Cancelled(ctx context.Context) error { return g.inner().Cancelled(ctx) }

// Close ends this rank's part in the job, and must be the last use of MPI or of a GPU before it exits. Any rank that still waits
// for this one gets an error. It returns the error of a rank that has failed, if one has.
func (g *Group) Close() error { return g.inner().Close(nil, func(error) {}) }
