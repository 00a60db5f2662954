package gpu

import (
	"runtime"
	"slices"

	"github.com/violin/violin/internal/backend"
)

// maxNodes bounds a graph, since each launch in it takes some kilobytes on the host and the card.
const maxNodes = 1 << 15

// script is the work of one run, with the turns of its loops written out.
type script struct {
	work  []Work
	words []uint64 // holds the arguments
}

func (s *script) add(w *Work) {
	s.words = append(s.words, w.Args...)
	s.work = append(s.work, *w)
	s.work[len(s.work)-1].Args = s.words[len(s.words)-len(w.Args):]
}

// resembles reports whether Graph.Replace can turn one script into the other.
func (s *script) resembles(other *script) bool {
	return slices.EqualFunc(s.work, other.work, func(a, b Work) bool {
		return a.Function == b.Function && a.Gemm == b.Gemm && a.Convolution == b.Convolution
	})
}

// replayer turns a run that repeats into a graph. While the arguments stay where they
// are, a run is one call. When some move, as a batch does through a data set, the run
// is written down again and only the launches that differ are replaced.
type replayer struct {
	graph   Graph
	cleanup runtime.Cleanup // retires a graph that nobody frees
	paths   Path            // that the graph takes
	// recorded is what the graph does, and last the latest run that did not use it.
	recorded, last, next script
	current              bool // the graph suits the present binding and arguments
	writing              bool // work goes to next, and not to the card
	hopeless             bool // the present binding cannot be a graph
}

// submit starts some work, or writes it down.
func (m *machine) submit(w *Work) {
	if m.replay.writing && len(m.replay.next.work) == maxNodes {
		m.stopWriting()
	}
	if m.replay.writing {
		m.replay.next.add(w)
	} else {
		m.start(w)
	}
}

func (m *machine) start(w *Work) {
	if m.failure == nil {
		m.suspects |= w.path
		m.checkPath(m.card.Start(w), w.path)
	}
}

// stopWriting starts what has been written down, and lets the rest of the run go straight to the card.
func (m *machine) stopWriting() {
	if p := &m.replay; p.writing {
		p.writing, p.hopeless = false, true
		m.startAll(&p.next)
	}
}

func (m *machine) startAll(s *script) {
	for i := range s.work {
		m.start(&s.work[i])
	}
}

// play makes one run, as a graph if it can.
func (r *runner) play() {
	p := &r.replay
	if r.recorder = backend.Recording(); !r.options.has(Graphs) || p.hopeless || r.recorder != nil {
		r.executeAll()
		r.recorder = nil
		return
	}
	if !p.current {
		p.next.work, p.next.words, p.writing = p.next.work[:0], p.next.words[:0], true
		if r.executeAll(); len(p.next.work) < 2 {
			r.stopWriting()
		}
		if p.writing = false; p.hopeless || r.failure != nil {
			return
		}
		if err := r.follow(); err != nil {
			r.fallBack(Graphs, err)
		}
	}
	if !p.current {
		r.startAll(&p.next)
		p.last, p.next = p.next, p.last
		return
	}
	r.suspects |= p.paths
	r.checkPath(p.graph.Start(), Graphs)
}

// follow makes the graph do the run that has been written down, unless no run like it came before.
func (m *machine) follow() error {
	p := &m.replay
	switch {
	case p.graph != nil && p.recorded.resembles(&p.next):
		for i := range p.next.work {
			if old, next := &p.recorded.work[i], &p.next.work[i]; old.Grid != next.Grid || !slices.Equal(old.Args, next.Args) {
				if err := p.graph.Replace(i, &next.Launch); err != nil {
					return err
				}
			}
		}
	case p.last.resembles(&p.next):
		graph, err := m.card.Record(p.next.work)
		if err != nil {
			return err
		}
		m.keepGraph(graph)
	default:
		return nil
	}
	p.recorded, p.next, p.last.work, p.current = p.next, p.recorded, p.last.work[:0], true
	return nil
}

func (m *machine) keepGraph(graph Graph) {
	m.dropGraph()
	p, d := &m.replay, m.Device
	p.graph, p.paths = graph, Graphs
	for i := range p.next.work {
		p.paths |= p.next.work[i].path
	}
	p.cleanup = runtime.AddCleanup(m, func(graph Graph) {
		d.mutex.Lock()
		defer d.mutex.Unlock()
		d.retiredGraphs = append(d.retiredGraphs, graph)
	}, graph)
}

func (m *machine) dropGraph() {
	if p := &m.replay; p.graph != nil {
		p.cleanup.Stop()
		m.check(p.graph.Free())
		p.graph, p.current = nil, false
	}
}
