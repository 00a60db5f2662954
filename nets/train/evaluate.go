package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/nets"
)

// Predictions holds a model's terms, in its own precision and in the shapes of Data.
// With one output they have no axis for it. A term that was not computed is nil.
//
// A classifier's value is the probability of each class, and its other terms are
// derivatives of those.
type Predictions struct {
	Value, Gradient, Slope, Curvature *tensor.Dense
	// Scores compares them with the labels that the data has.
	Scores []Score
	// Laplacian has the shape of Value.
	Laplacian *tensor.Dense
	// Class holds a classifier's most probable class for each row, and Classification
	// its score if the data has classes. Both come with Value.
	Class          []string
	Classification *ClassScore

	set                              *dataset
	inputNames, targetNames, classes []string
}

// Evaluate is EvaluateTerms with the default terms.
func Evaluate(ctx context.Context, model nets.Fitted, data *Data, on *engine.Backend) (*Predictions, error) {
	return EvaluateTerms(ctx, model, data, on)
}

// EvaluateTerms applies a model to the data's inputs, which it takes in order, and
// computes only the listed terms. By default these are Value and Gradient, and Slope and
// Curvature if the data has their directions; for a classifier, Value alone. A row whose
// direction is missing gets NaN for the terms that need it.
func EvaluateTerms(ctx context.Context, model nets.Fitted, data *Data, on *engine.Backend, terms ...Label) (*Predictions, error) {
	s, class, err := pair(model, data)
	if err != nil {
		return nil, &InputError{err}
	}
	fields, err := s.termFields(terms, model.Classes != nil)
	if err != nil {
		return nil, &InputError{err}
	}
	out := &dataset{rows: s.rows, dim: s.dim, targets: max(model.Net.Outputs, len(model.Classes), 1)}
	for _, f := range fields {
		if err := out.allocate(f, dtypeOf(class.Function())); err != nil {
			return nil, err
		}
	}
	p, err := evaluate(ctx, on, model, nil, class, s, positions(s.rows), fields, out)
	if err != nil {
		return nil, err
	}
	p.Value, p.Gradient, p.Slope, p.Curvature, p.Laplacian = out.tensor(value), out.tensor(gradient), out.tensor(slope), out.tensor(curvature), out.tensor(laplacian)
	p.set, p.inputNames, p.targetNames, p.classes = out, model.InputNames, model.OutputNames, model.Classes
	if p.inputNames == nil {
		p.inputNames = data.InputNames
	}
	if p.targetNames == nil {
		p.targetNames = data.TargetNames
	}
	return p, nil
}

// pair checks a model and data, and that they suit each other.
func pair(model nets.Fitted, data *Data) (*dataset, *nets.Class, error) {
	s, err := data.dataset()
	if err != nil {
		return nil, nil, err
	}
	m, err := model.Model()
	switch {
	case err != nil:
		return nil, nil, err
	case model.Classes == nil && s.classes != nil:
		return nil, nil, errors.New("the data has classes, but the model is no classifier")
	case model.Classes == nil:
		return s, m.Class, s.fits(model.Net)
	case s.classes == nil && s.targets > 0:
		return nil, nil, errors.New("the model is a classifier, but the data's labels are not classes")
	case len(s.classes) > 0 && slices.Max(matchClasses(s.classes, model.Classes)) < 0:
		return nil, nil, fmt.Errorf("the data's classes are %s, but the model's are %s", list(s.classes), list(model.Classes))
	}
	return s, m.Class, (&dataset{dim: s.dim}).fits(model.Net)
}

// termFields returns the terms in order, or the default ones.
func (s *dataset) termFields(terms []Label, classifier bool) (fields []field, err error) {
	lacks := func(f field) bool {
		return slices.ContainsFunc(directionsFor([]field{f}), func(direction field) bool { return !s.has(direction) })
	}
	if len(terms) == 0 && classifier {
		return []field{value}, nil
	} else if len(terms) == 0 {
		return slices.DeleteFunc(slices.Clone(labelFields), lacks), nil
	}
	for _, term := range terms {
		f := field(slices.Index(fieldNames[:], string(term)))
		if f < value {
			return nil, fmt.Errorf("unknown term %q; choose from %v", term, Terms())
		} else if lacks(f) {
			return nil, fmt.Errorf("the %v needs the directions %v, which the data lacks", f, directionsFor([]field{f})[1:])
		}
		fields = append(fields, f)
	}
	slices.Sort(fields)
	return slices.Compact(fields), nil
}

// A batch to evaluate has about batchElements in its widest layer, which keeps it near the
// cache. It has rows enough to be worth reading the weights for, and few enough that an
// interrupt is soon seen.
const batchElements, leastBatch, mostBatch = 1 << 20, 16, 4096

func batchRows(net nets.Net, terms []field) int {
	widest := slices.Max(append([]int{net.Dim}, net.Hidden...))
	if slices.Contains(terms, laplacian) && len(net.Hidden) > 1 { // each row then carries a matrix of slopes
		return min(max(batchElements/(widest*net.Dim), 1), mostBatch)
	}
	return min(max(batchElements/(widest*max(net.Outputs, 1)), leastBatch), mostBatch)
}

// evaluator computes a model's terms, a batch at a time.
type evaluator struct {
	program         *engine.Program
	params, results arrays
	feed            feed
}

// open is followed by close, whether or not it fails.
func (e *evaluator) open(on *engine.Backend, model nets.Fitted, parts arrays, class *nets.Class, s *dataset, terms []field) error {
	f, err := termFunction(model, class, terms)
	if err != nil {
		return err
	}
	if e.program, err = engine.Compile(f, on); err != nil {
		return err
	}
	e.feed = feed{set: s, dtype: dtypeOf(f), fields: directionsFor(terms), batch: min(batchRows(model.Net, terms), s.rows)}
	if e.params, err = parts.like(on, f.Dtype()); err == nil {
		err = e.params.copyFrom(parts)
	}
	if err != nil {
		return err
	}
	for i, shape := range f.Inputs()[:len(model.Values)] {
		if err := e.params.add(on, e.feed.dtype, shape...); err != nil {
			return err
		} else if err := e.params[i].Fill(func(j int) float64 { return model.Values[i][j] }); err != nil {
			return err
		}
	}
	for _, shape := range f.Outputs() {
		if err := e.results.add(on, e.feed.dtype, e.feed.batch, shape[1]); err != nil {
			return err
		}
	}
	return e.feed.open(on)
}

func (e *evaluator) close() {
	e.program.Close()
	e.params.close()
	e.results.close()
	e.feed.close()
}

// evaluate scores the terms on some rows. Unless out is nil, it receives their values.
// A nil class means that of the model's net, and any parts stand for its Values.
func evaluate(ctx context.Context, on *engine.Backend, model nets.Fitted, parts arrays, class *nets.Class, s *dataset, rows []int, terms []field, out *dataset) (*Predictions, error) {
	var e evaluator
	defer e.close()
	if err := e.open(on, model, parts, class, s, terms); err != nil {
		return nil, err
	}
	errs, choices := newTally(s, terms), &classTally{dataset: s, names: model.Classes, places: matchClasses(s.classes, model.Classes)}
	done := 0
	err := e.feed.each(rows, func(rows []int, batch arrays) error {
		results, err := e.results.rows(0, len(rows))
		if err = cmp.Or(err, ctx.Err()); err == nil {
			err = e.program.RunInto(results, slices.Concat(e.params, batch)...)
		}
		for i := 0; i < len(terms) && err == nil; i++ {
			if out != nil {
				size := out.width(terms[i]) * e.feed.dtype.Size()
				_, err = results[i].ReadAt(out.arrays[terms[i]].Data[done*size:][:len(rows)*size], 0)
			}
			err = cmp.Or(err, errs.add(terms[i], rows, results[i]))
		}
		if done += len(rows); err == nil && len(results) > len(terms) {
			err = choices.add(rows, results[len(terms)])
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return &Predictions{Scores: errs.scores(), Class: choices.chosen, Classification: choices.score()}, nil
}

// termFunction takes the parameters and directionsFor(terms), and gives the terms. A
// classifier's value is followed, at the end, by its logits.
func termFunction(model nets.Fitted, class *nets.Class, terms []field) (_ *engine.Function, err error) {
	if class == nil {
		if class, err = model.Net.Class(); err != nil {
			return nil, err
		}
	}
	net := class.Function()
	var logits *engine.Function
	if model.Classes != nil {
		if logits, net, err = logitsAndProbabilities(net); err != nil {
			return nil, err
		}
	}
	g, err := predict(net, terms)
	if err != nil {
		return nil, err
	}
	var outputs []expr.Value
	for _, f := range terms {
		outputs = append(outputs, g.predicted[f])
	}
	if model.Classes != nil && terms[0] == value {
		outputs = append(outputs, g.Call(logits, slices.Concat(g.given[inputs:inputs+1], g.params)...)[0])
	}
	return g.Function(g.inputs(), outputs...)
}

// logitsAndProbabilities returns the logits of rows of points, and the probabilities at one point.
func logitsAndProbabilities(net *engine.Function) (logits, probabilities *engine.Function, err error) {
	g := expr.New(net.Dtype())
	args := g.Arguments(net)
	z := classLogits(g.Call(net, args...)[0])
	if logits, err = g.Function(args, z); err == nil {
		logits, err = logits.Batch(0)
	}
	if err != nil {
		return nil, nil, err
	}
	probabilities, err = g.Function(args, z.Softmax(0))
	return logits, probabilities, err
}
