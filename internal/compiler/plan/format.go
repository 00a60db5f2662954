package plan

import (
	"fmt"
	"strings"
)

// String lists the steps, one a line, with buffers written as #number.
func (p *Plan) String() string {
	var text strings.Builder
	p.write(&text, "")
	return text.String()
}

func (p *Plan) write(text *strings.Builder, indent string) {
	fmt.Fprintf(text, "%splan of %d inputs, %d outputs and %d work buffers\n", indent, p.Inputs, p.Outputs, len(p.Buffers)-p.Arguments())
	for _, step := range p.Steps {
		var in, out []string
		step.each(func(buffer *int, how use) {
			if how >= writes {
				out = append(out, fmt.Sprint("#", *buffer))
			} else {
				in = append(in, fmt.Sprint("#", *buffer))
			}
		})
		fmt.Fprintf(text, "%s  %s <- %s of %s\n", indent, strings.Join(out, " "), Describe(step), strings.Join(in, " "))
		if loop, ok := step.(*Loop); ok {
			loop.Body.write(text, indent+"    ")
		}
	}
}

// Describe names a step, with its sizes.
func Describe(step Step) string {
	switch s := step.(type) {
	case *Fused:
		var ops []string
		for _, instr := range s.Code {
			ops = append(ops, instr.Op.String())
		}
		for _, store := range s.Stores {
			if store.Reduce != 0 {
				ops = append(ops, store.Reduce.String())
			}
		}
		outer := ""
		for _, length := range s.Outer {
			outer += fmt.Sprint(length, " x ")
		}
		return fmt.Sprintf("fused %s%v x %v %v", outer, s.Rows, s.Cols, ops)
	case *Product:
		first := s.Blocks[0]
		text := fmt.Sprintf("product %v x %v x %v in %d blocks and %d terms", first.M, s.N, first.Terms[0].K, len(s.Blocks), len(first.Terms))
		if s.Batch != 1 {
			text = fmt.Sprintf("%v times the %s", s.Batch, text)
		}
		if s.Then != nil {
			text += ", then " + Describe(s.Then)
		}
		return text
	case *Loop:
		return fmt.Sprintf("loop of %d steps", s.Count)
	case *Tiled:
		return s.String()
	case *Channelwise:
		var stages []string
		for _, stage := range s.Stages {
			stages = append(stages, Describe(stage))
		}
		return "by channels: " + strings.Join(stages, ", then ")
	case *Threshold:
		return "threshold"
	case *Gather:
		return fmt.Sprintf("gather %v x %v rows of %v", s.Batch, s.Count, s.Width)
	case *Scatter:
		return fmt.Sprintf("scatter %v x %v rows of %v", s.Batch, s.Count, s.Width)
	case *Conv:
		text := fmt.Sprintf("%v of %v x %v images of %v, %d channels and %d filters of %v", s.Op, s.Stack, s.Batch, s.Window.Image, s.Channels, s.Filters, s.Window.Size)
		if s.Then != nil {
			text += ", then " + Describe(s.Then)
		}
		return text
	case *ArgMax:
		return fmt.Sprintf("argmax of %v planes", s.Planes)
	case *Random:
		return fmt.Sprintf("random %v x %v", s.Count, s.Draws)
	case *StartSum:
		return fmt.Sprintf("start the sum of %v over ranks", s.Size)
	case *FinishSum:
		return fmt.Sprintf("finish the sum of %v over ranks", s.Start.Size)
	case *Linalg:
		return s.String()
	case *Copy:
		return fmt.Sprintf("copy %v in %d parts", s.Parts[0].Shape, len(s.Parts))
	}
	return fmt.Sprintf("%T", step)
}
