//go:build cudadrv

package nvidia

// #include "calls.h"
import "C"

import (
	"cmp"

	"github.com/violin/violin/cuda/internal/gpu"
)

// graph implements gpu.Graph.
type graph struct {
	stream C.CUstream
	// source outlives its use as a pattern, since Replace names its nodes.
	source C.CUgraph
	ready  C.CUgraphExec
	nodes  []C.CUgraphNode // for each launch
}

// Record implements gpu.Card. It captures the stream, so that the libraries can take part.
func (c *Card) Record(work []gpu.Work) (gpu.Graph, error) {
	g := &graph{stream: handle(c.stream), nodes: make([]C.CUgraphNode, len(work))}
	// Other goroutines may allocate and wait meanwhile, which the global mode forbids.
	if err := failure("starting a graph", C.cuStreamBeginCapture(g.stream, C.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)); err != nil {
		return nil, err
	}
	var err error
	for i := 0; i < len(work) && err == nil; i++ {
		if err = c.Start(&work[i]); err == nil && work[i].Function != nil {
			err = failure("finding a graph's node", C.violin_last_node(g.stream, &g.nodes[i]))
		}
	}
	var source C.CUgraph
	var ready C.CUgraphExec
	if err = cmp.Or(err, failure("ending a graph", C.cuStreamEndCapture(g.stream, &source))); err == nil {
		err = failure("preparing a graph", C.cuGraphInstantiateWithFlags(&ready, source, 0))
	}
	if err != nil {
		if source != nil {
			C.cuGraphDestroy(source) // the first error is the one to report
		}
		return nil, err
	}
	g.source, g.ready = source, ready
	return g, nil
}

func (g *graph) Replace(i int, l *gpu.Launch) error {
	return failure("changing a graph", C.violin_replace(g.ready, g.nodes[i], shapeOf(l), argsOf(l)))
}

func (g *graph) Start() error {
	return failure("launching a graph", C.cuGraphLaunch(g.ready, g.stream))
}

func (g *graph) Free() error {
	return failure("freeing a graph", cmp.Or(C.cuGraphExecDestroy(g.ready), C.cuGraphDestroy(g.source)))
}
