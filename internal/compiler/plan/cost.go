package plan

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// Cost is the work that a step stands for, by whatever method it is done.
type Cost struct {
	Operations int64 // a multiply-add is two, and any pointwise op one
	Bytes      int64 // of the buffers that it reads, and of those that it writes
}

// Cost returns that of one of the plan's steps.
func (p *Plan) Cost(step Step, rows int) Cost {
	type touch struct {
		buffer  int
		written bool
	}
	cost, counted := Cost{Operations: operations(step, rows)}, map[touch]bool{}
	step.each(func(buffer *int, how use) {
		if t := (touch{*buffer, how >= writes}); !counted[t] {
			counted[t] = true
			cost.Bytes += int64(p.Buffers[*buffer].Size.At(rows) * p.DType.Size())
		}
	})
	return cost
}

func operations(step Step, rows int) (count int64) {
	product := func(lengths ...ir.Dim) int64 {
		total := int64(1)
		for _, length := range lengths {
			total *= int64(length.At(rows))
		}
		return total
	}
	switch s := step.(type) {
	case *Fused:
		if s == nil {
			return 0
		}
		count = int64(len(s.Code))
		for _, store := range s.Stores {
			if store.Reduce != 0 {
				count++
			}
		}
		return count * product(s.Outer...) * product(s.Rows, s.Cols)
	case *Product:
		for _, block := range s.Blocks {
			for _, term := range block.Terms {
				count += 2 * product(s.Batch, block.M, s.N, term.K)
			}
		}
		return count + operations(s.Then, rows)
	case *Conv:
		w := s.Window
		return operations(s.Then, rows) + 2*product(s.Stack, s.Batch)*product(ir.ShapeOf(s.Channels, s.Filters, w.Size[0], w.Size[1], w.Result[0], w.Result[1])...)
	case *Tiled:
		multiplyAdds, pointwise := s.Work()
		return product(s.Stack) * int64(s.Scores()) * int64(2*multiplyAdds+pointwise)
	case *Linalg:
		return s.operations(rows)
	case *Channelwise:
		for _, stage := range s.Stages {
			count += operations(stage, rows)
		}
	case *Loop:
		for _, inner := range s.Body.Steps {
			count += int64(s.Count) * operations(inner, rows)
		}
	}
	return count
}

// labels returns those of a group's nodes, each once.
func (g *group) labels() (labels []string) {
	for _, n := range slices.Concat([]*ir.Node{g.product}, g.nodes) {
		if n != nil && n.Label != "" && !slices.Contains(labels, n.Label) {
			labels = append(labels, n.Label)
		}
	}
	return labels
}
