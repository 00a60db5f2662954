package ir

import (
	"slices"
	"strconv"
)

// Record is a function as it is stored, in JSON. Its values are numbered through the inputs and
// then the nodes. Files hold the ops' names and these keys, so a change to either needs a new
// version of the model file.
type Record struct {
	Inputs  []NodeRecord `json:"inputs"`
	Nodes   []NodeRecord `json:"nodes"`
	Outputs []int        `json:"outputs"`
}

// NodeRecord is a stored node. It has those of the attributes that its op takes.
type NodeRecord struct {
	Op    string      `json:"op,omitempty"`
	Label string      `json:"label,omitempty"`
	In    []int       `json:"in,omitempty"`
	Shape []DimRecord `json:"shape,omitempty"`

	Kind       string     `json:"kind,omitempty"`
	Direction  bool       `json:"direction,omitempty"`
	Number     string     `json:"number,omitempty"` // as text, which can be NaN or infinite
	Index      int        `json:"index,omitempty"`  // of a constant's elements, or of a loop's result
	Axes       []int      `json:"axes,omitempty"`
	Axis       int        `json:"axis,omitempty"`
	Start      *DimRecord `json:"start,omitempty"`
	Step       int        `json:"step,omitempty"`
	Transposed []bool     `json:"transposed,omitempty"`
	Window     [][2]int   `json:"window,omitempty"` // image, size, stride, pad, dilation, result
	Keyed      bool       `json:"keyed,omitempty"`
	Guarded    bool       `json:"guarded,omitempty"`
	Function   *Record    `json:"function,omitempty"`
	Count      *DimRecord `json:"count,omitempty"`
	Carries    int        `json:"carries,omitempty"`
	Sequences  int        `json:"sequences,omitempty"`
	Reverse    bool       `json:"reverse,omitempty"`
	Tangents   int        `json:"tangents,omitempty"`
}

// DimRecord is a stored length: a number, plus a multiple of some axes' product for each of the terms.
type DimRecord struct {
	Number int         `json:"n"`
	Axes   []string    `json:"times,omitempty"`
	Terms  []DimRecord `json:"plus,omitempty"`
}

func recordDim(d Dim) *DimRecord {
	var r DimRecord
	for i, t := range d.terms() {
		if i == 0 {
			r.Number, r.Axes = t.factor, t.axes
		} else {
			r.Terms = append(r.Terms, DimRecord{Number: t.factor, Axes: t.axes})
		}
	}
	return &r
}

func (r *DimRecord) dim() Dim {
	if r == nil {
		return 0
	}
	d := Whole(r.Number)
	for _, name := range r.Axes {
		d = d.Times(Axis(name))
	}
	for _, t := range r.Terms {
		d = d.Plus(t.dim())
	}
	return d
}

// Record returns f as it is stored, and the elements of its constants.
func (f *Func) Record() (*Record, [][]float64) {
	r := recorder{places: map[elements]int{}}
	return r.function(f), r.constants
}

type recorder struct {
	constants [][]float64
	places    map[elements]int
}

func (r *recorder) function(f *Func) *Record {
	if f == nil {
		return nil
	}
	numbers, all := NewTable[int](f), []NodeRecord(nil)
	for i, n := range slices.Concat(f.inputs, f.nodes) {
		numbers[n.ID] = i
		stored := NodeRecord{Op: n.Op.String(), Label: n.Label, In: numbers.Of(n.In)}
		for _, d := range n.Shape {
			stored.Shape = append(stored.Shape, *recordDim(d))
		}
		r.attributes(n, &stored)
		all = append(all, stored)
	}
	return &Record{all[:len(f.inputs)], all[len(f.inputs):], numbers.Of(f.outputs)}
}

func (r *recorder) attributes(n *Node, s *NodeRecord) {
	switch a := n.Attributes.(type) {
	case Source:
		s.Kind, s.Direction = a.Kind.String(), a.Direction
	case Kind:
		s.Kind = a.String()
	case number:
		s.Number = strconv.FormatFloat(n.Value(), 'g', -1, 64)
	case elements:
		if _, known := r.places[a]; !known {
			r.places[a], r.constants = len(r.constants), append(r.constants, n.Data())
		}
		s.Index = r.places[a]
	case position:
		s.Index = int(a)
	case permutation:
		s.Axes = n.Perm()
	case Range:
		s.Axis, s.Start, s.Step = a.Axis, recordDim(a.Start), a.Step
	case Transposes:
		s.Transposed = []bool{a.A, a.B}
	case Window:
		s.Window = [][2]int{a.Image, a.Size, a.Stride, a.Pad, a.Dilation, a.Result}
	case System:
		a.record(s)
	case keyed:
		s.Keyed = true
	case guarded:
		s.Guarded = true
	case Scan:
		s.Function, s.Count, s.Carries, s.Sequences, s.Reverse = r.function(a.Body), recordDim(a.Count), a.Carries, a.Sequences, a.Reverse
	case Rule:
		s.Function, s.Tangents = r.function(a.Slope), a.Tangents
	}
}
