package plan

import (
	"fmt"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// span is the life of a value, in step numbers counted from 1.
type span struct {
	made, lastUse int
	madeEach      bool // one element at a time, by a fused step
	lastWholeRead int  // the last step that reads other than element by element
}

func (e *emitter) spans() []span {
	spans := make([]span, len(e.buffers))
	for i, step := range e.steps {
		step.each(func(buffer *int, how use) {
			s := &spans[*buffer]
			s.lastUse = i + 1
			switch {
			case how == reads:
				s.lastWholeRead = i + 1
			case how != readsEach && s.made == 0:
				s.made, s.madeEach = i+1, how == writesEach
			}
		})
	}
	return spans
}

// canOverwrite reports whether value may be computed straight into old's buffer.
func canOverwrite(value, old span) bool {
	return old.lastUse < value.made || old.lastUse == value.made && value.madeEach && old.lastWholeRead < value.made
}

// finish routes the results to the caller's buffers and shares out the rest.
func (e *emitter) finish(state int) (*Plan, error) {
	inputs, outputs := e.f.Inputs(), e.f.Outputs()
	p := &Plan{DType: e.f.DType(), Inputs: len(inputs), Outputs: len(outputs) - state, Labels: e.labels}
	p.Buffers = append(p.Buffers, e.buffers[:len(inputs)]...)
	results := make([]int, len(outputs))
	for i, out := range outputs {
		results[i] = e.bufferOf(out)
		if i >= state {
			p.Buffers = append(p.Buffers, Buffer{Size: out.Shape.Size()})
		} else if !out.Shape.Equal(inputs[i].Shape) {
			return nil, fmt.Errorf("the update of %s has shape %v, not %v", inputs[i].Label, out.Shape, inputs[i].Shape)
		}
		// State that is passed on as it is must be saved before anything replaces it.
		if results[i] < state && results[i] != i {
			saved := e.newBuffer(Buffer{Size: out.Shape.Size()})
			e.steps = slices.Insert(e.steps, 0, Step(e.plainCopy(saved, results[i])))
			results[i] = saved
		}
	}
	places := map[int]int{}
	for i := range inputs {
		places[i] = i
	}
	spans := e.spans()
	for i, result := range results {
		place := i
		if i >= state {
			place += len(inputs) - state
		}
		_, placed := places[result]
		switch {
		case result == place && i < state:
		case !placed && spans[result].made > 0 && (i >= state || canOverwrite(spans[result], spans[i])):
			places[result] = place
		default:
			target := e.newBuffer(Buffer{Size: e.buffers[result].Size})
			places[target] = place
			e.steps = append(e.steps, e.plainCopy(target, result))
		}
	}
	e.assign(p, places)
	return p, nil
}

// assign gives each remaining value a buffer, reusing one of the same size
// whose last reader has run. A fused step first writes over what it is the last to
// read, which is then in cache.
func (e *emitter) assign(p *Plan, places map[int]int) {
	spans, free := e.spans(), map[ir.Dim][]int{}
	for i, step := range e.steps {
		var ended, consumed []int
		step.each(func(buffer *int, how use) {
			value, b := *buffer, e.buffers[*buffer]
			place, placed := places[value]
			old := slices.IndexFunc(consumed, func(place int) bool { return p.Buffers[place].Size == b.Size })
			if !placed && how == writesEach && old >= 0 {
				place = consumed[old]
				consumed = slices.Delete(consumed, old, old+1)
			} else if idle := free[b.Size]; !placed && b.Data == nil && len(idle) > 0 {
				place, free[b.Size] = idle[len(idle)-1], idle[:len(idle)-1]
			} else if !placed {
				place, p.Buffers = len(p.Buffers), append(p.Buffers, b)
			}
			places[value], *buffer = place, place
			if spans[value].lastUse == i+1 && place >= p.Arguments() && b.Data == nil {
				if spans[value].lastUse = 0; (how == readsEach || how == feeds) && spans[value].lastWholeRead <= i {
					consumed = append(consumed, place)
				} else {
					ended = append(ended, place)
				}
			}
		})
		for _, place := range append(ended, consumed...) {
			size := p.Buffers[place].Size
			free[size] = append(free[size], place)
		}
	}
	p.Steps = e.steps
}

// Writes reports whether some step writes a buffer.
func (p *Plan) Writes(buffer int) (written bool) {
	for _, step := range p.Steps {
		step.each(func(b *int, how use) { written = written || *b == buffer && how >= writes })
	}
	return written
}
