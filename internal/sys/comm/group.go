// Package comm joins the processes of one job, its ranks, through MPI.
//
// All ranks must make the same calls in the same order. A rank that stops doing so leaves a
// notice, from which the others get an error instead of waiting for ever.
package comm

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/violin/violin/internal/sys/raw"
)

// Combination is how the ranks' elements are combined.
type Combination uint8

// The combinations.
const (
	AddFloat32 Combination = iota
	AddFloat64
	OrBytes
)

// Request is a combination that a transport has started.
type Request uintptr

// Transport is what a group needs of MPI. One goroutine at a time calls it.
type Transport interface {
	Place() (rank, size int)
	// Start begins to replace data, on every rank, by the combination of all ranks' data.
	Start(data []byte, how Combination) (Request, error)
	// Await reports whether a request ends within about so long.
	Await(r Request, patience time.Duration) (done bool, err error)
	// Announce sends a notice to every other rank. Heard returns one that has come, or nil.
	Announce(notice []byte) error
	Heard() (from int, notice []byte, err error)
	// Close waits for all ranks to call it. It releases the library if no request is unfinished.
	Close(finished bool)
}

// Group is the ranks of a job. A nil Group is one process on its own.
type Group struct {
	rank, size int
	machine    machine

	mutex     sync.Mutex
	transport Transport
	started   int64 // requests
	finished  int64
	left      map[int]notice
	failure   error // which every later call returns
	closed    bool
	own       Pending
	flag      []byte
}

// New returns the group that a transport joins.
func New(t Transport) (*Group, error) {
	g := &Group{transport: t, left: map[int]notice{}, flag: make([]byte, 1)}
	g.rank, g.size = t.Place()
	return g, g.findMachine()
}

// Rank returns this process's number, from 0.
func (g *Group) Rank() int {
	if g == nil {
		return 0
	}
	return g.rank
}

// Size returns the number of ranks.
func (g *Group) Size() int {
	if g == nil {
		return 1
	}
	return max(g.size, 1)
}

// Span returns this rank's part of so many things. Parts differ in size by at most one.
func (g *Group) Span(count int) (from, to int) {
	return count * g.Rank() / g.Size(), count * (g.Rank() + 1) / g.Size()
}

// Pending is a sum that has been started. It may be used again once it is finished.
type Pending struct {
	data     []byte // keeps the memory alive
	requests []Request
	first    int64
}

const (
	// pieceBytes bounds a request, for which MPI may allocate as much again.
	pieceBytes = 32 << 20
	// patience is how long a rank waits for others that say nothing. It is PyTorch's.
	patience = 30 * time.Minute
	// glance is the time between two looks at the notices.
	glance = time.Millisecond
	// eagerness is how long a rank waits on its core. After that it sleeps between two looks at the request.
	eagerness = 100 * time.Millisecond
)

// Start begins to replace data by its sum over the ranks. Nothing may touch data until Finish has returned.
func (g *Group) Start(p *Pending, data []byte, dtype raw.DType) error {
	if g.Size() == 1 {
		return nil
	}
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if dtype == raw.Float32 {
		return g.start(p, data, AddFloat32)
	}
	return g.start(p, data, AddFloat64)
}

func (g *Group) start(p *Pending, data []byte, how Combination) error {
	p.data, p.requests, p.first = data, p.requests[:0], g.started
	for piece := range slices.Chunk(data, pieceBytes) {
		if g.failure != nil {
			break
		}
		request, err := g.transport.Start(piece, how)
		g.started, g.failure, p.requests = g.started+1, err, append(p.requests, request)
	}
	return g.failure
}

// Progress lets the sums that have been started advance, which MPI does only while it is called.
func (g *Group) Progress() {
	if g.Size() > 1 {
		g.mutex.Lock()
		defer g.mutex.Unlock()
		if g.failure == nil && g.started > g.finished {
			g.listen()
		}
	}
}

// Finish waits for a sum.
func (g *Group) Finish(p *Pending) error {
	if g.Size() == 1 {
		return nil
	}
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return g.finish(p)
}

func (g *Group) finish(p *Pending) error {
	for i, request := range p.requests {
		for began := time.Now(); g.failure == nil; {
			awake := glance
			if time.Since(began) > eagerness {
				time.Sleep(glance / 4)
				awake = 0
			}
			done, err := g.transport.Await(request, awake)
			if g.failure = err; done {
				g.finished++
				break
			}
			if g.listen(); g.failure == nil {
				g.failure = g.abandoned(p.first + int64(i))
			}
			if g.failure == nil && time.Since(began) > patience {
				g.failure = fmt.Errorf("rank %d has waited %v for the others, which must all make the same calls", g.rank, patience)
			}
		}
	}
	return g.failure
}

// Sum replaces data by its sum over the ranks.
func (g *Group) Sum(data []byte, dtype raw.DType) error {
	var p Pending
	if err := g.Start(&p, data, dtype); err != nil {
		return err
	}
	return g.Finish(&p)
}

// Merge replaces data by the bitwise OR of all ranks' data. Where the others have zeros, that copies one rank's bytes to all.
func (g *Group) Merge(data []byte) error {
	if g.Size() == 1 {
		return nil
	}
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return g.merge(data)
}

func (g *Group) merge(data []byte) error {
	if err := g.start(&g.own, data, OrBytes); err != nil {
		return err
	}
	return g.finish(&g.own)
}

var errLeft = errors.New("this rank has left its job")
