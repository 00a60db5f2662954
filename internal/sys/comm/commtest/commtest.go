// Package commtest runs the ranks of a test as goroutines, so that it needs no MPI.
package commtest

import (
	"fmt"
	"sync"
	"time"

	"github.com/violin/violin/internal/sys/comm"
	"github.com/violin/violin/internal/sys/raw"
)

// Run calls work on each of so many ranks, and returns what closing each group gave.
func Run(size int, work func(g *comm.Group) error) []error {
	shared, errs := &meeting{notices: make([][]notice, size)}, make([]error, size)
	var ranks sync.WaitGroup
	for rank := range size {
		ranks.Go(func() {
			g, err := comm.New(&member{meeting: shared, rank: rank})
			if err == nil {
				err = work(g)
			}
			errs[rank] = g.Close(err, func(error) {})
		})
	}
	ranks.Wait()
	return errs
}

type meeting struct {
	mutex   sync.Mutex
	rounds  []*round
	notices [][]notice
}

// round is one request of all the ranks.
type round struct {
	data  map[int][]byte
	kind  string
	err   error
	ended chan struct{}
}

type notice struct {
	from int
	text []byte
}

type member struct {
	*meeting
	rank, started int
}

func (m *member) Place() (rank, size int) { return m.rank, len(m.notices) }

func (m *member) Start(data []byte, how comm.Combination) (comm.Request, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	kind := fmt.Sprintf("%d bytes by combination %d", len(data), how)
	if m.started == len(m.rounds) {
		m.rounds = append(m.rounds, &round{data: map[int][]byte{}, kind: kind, ended: make(chan struct{})})
	}
	r := m.rounds[m.started]
	if r.data[m.rank] = data; kind != r.kind {
		r.err = fmt.Errorf("the ranks are out of step: %s meet %s", kind, r.kind)
	}
	if len(r.data) == len(m.notices) {
		if r.err == nil {
			r.combine(how)
		}
		r.data = nil
		close(r.ended)
	}
	m.started++
	return comm.Request(m.started - 1), nil
}

func (r *round) combine(how comm.Combination) {
	total := r.data[0]
	for rank := 1; rank < len(r.data); rank++ {
		switch data := r.data[rank]; how {
		case comm.AddFloat32:
			add(raw.Floats[float32](total), raw.Floats[float32](data))
		case comm.AddFloat64:
			add(raw.Floats[float64](total), raw.Floats[float64](data))
		case comm.OrBytes:
			for i, x := range data {
				total[i] |= x
			}
		}
	}
	for rank := 1; rank < len(r.data); rank++ {
		copy(r.data[rank], total)
	}
}

func add[T raw.Float](total, terms []T) {
	for i, x := range terms {
		total[i] += x
	}
}

func (m *member) Await(request comm.Request, patience time.Duration) (bool, error) {
	m.mutex.Lock()
	r := m.rounds[request]
	m.mutex.Unlock()
	select {
	case <-r.ended:
		return r.err == nil, r.err
	case <-time.After(patience):
		return false, nil
	}
}

func (m *member) Announce(text []byte) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for rank := range m.notices {
		if rank != m.rank {
			m.notices[rank] = append(m.notices[rank], notice{m.rank, text})
		}
	}
	return nil
}

func (m *member) Heard() (from int, text []byte, err error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	var first notice
	if waiting := m.notices[m.rank]; len(waiting) > 0 {
		first, m.notices[m.rank] = waiting[0], waiting[1:]
	}
	return first.from, first.text, nil
}

func (*member) Close(bool) {}
