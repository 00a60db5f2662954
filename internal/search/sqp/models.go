package sqp

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/internal/numeric/taylor"
)

const (
	// A model takes perTerm trials for each term of a quadratic, and extraTrials more. Its time grows
	// with their cube, so they are at most mostTrials, or in many coordinates 3 for each but at most
	// mostSpare beyond one for each.
	perTerm, extraTrials, mostTrials, mostSpare = 1.2, 6, 80, 150
	// Beyond fewCoordinates, the lengths over which a reply bends grow with the root of their number.
	fewCoordinates = 6
	// A fit takes up to learningSteps toward a better shape, within about learningWork operations.
	learningSteps, learningWork = 4, 4e6
)

// models predicts replies at offsets in a frame.
type models struct {
	frame
	rank    int       // the directions that the linear equalities leave
	lengths []float64 // the free coordinates' sizes, in units
	centre  Reply
	parts   [parts]*taylor.Model // nil for a part that has not changed
	// sizes holds the typical slope of each constraint, by which its model's outputs are divided.
	sizes []float64
	// steepest is each part's greatest change over distance.
	steepest     [parts]float64
	near, failed [][]float64 // the trials' offsets, nearest first
}

// neighbours returns the trials for a model, nearest first, and forgets those that are much further.
func (d *descent) neighbours(m *models) (near []Trial) {
	type neighbour struct {
		Trial
		offset   []float64
		distance float64
	}
	var all []neighbour
	for _, t := range d.Trials {
		if offset := m.offset(t.Point); finite.All(offset...) {
			all = append(all, neighbour{t, offset, floats.Norm(offset, 2)})
		}
	}
	slices.SortStableFunc(all, func(a, b neighbour) int { return cmp.Compare(a.distance, b.distance) })
	size := min(int(perTerm*float64((m.rank+1)*(m.rank+2)/2))+extraTrials, max(mostTrials, min(3*m.rank, m.rank+mostSpare)))
	d.Trials = d.Trials[:0]
	var kept, failures int
	for _, t := range all {
		switch failed := t.Failed(); {
		case failed && failures < size:
			failures, m.failed = failures+1, append(m.failed, t.offset)
		case failed || kept == 2*size:
			continue
		default:
			if kept++; len(near) < size && t.distance > 0 {
				near, m.near = append(near, t.Trial), append(m.near, t.offset)
			}
		}
		d.Trials = append(d.Trials, t.Trial)
	}
	return near
}

// fit returns the models about the centre, or false if the trials are too few or overflow.
func (d *descent) fit() (*models, bool) {
	sizes := d.currentSizes()
	m := &models{frame: d.region().frame(d.Centre.Point, d.units(sizes)), centre: d.Centre.Reply}
	m.logs = slices.Clone(d.Logs)
	var data taylor.Data
	data.Basis, m.rank = m.basis()
	near := d.neighbours(m)
	if len(near) == 0 {
		return m, false
	}
	data.Offsets = mat.NewDense(len(near), len(m.free), slices.Concat(m.near...))
	for _, i := range m.free {
		m.lengths = append(m.lengths, sizes[i]/m.units[i])
	}
	// A move of one size in each of many coordinates is long, but bends a function no more for that.
	data.Lengths = scaled(math.Sqrt(max(float64(m.rank)/fewCoordinates, 1)), m.lengths)
	for p := range parts {
		if data.Changes = m.changes(p, near); data.Changes == nil {
			continue
		}
		data.MostNoise = noiseAllowance * floats.Norm(m.normalize(p, slices.Clone(d.Noise.Deviations[p])), 2)
		// A large model learns at intervals, so that its time for a query stays small.
		if work := math.Pow(float64(len(near)), 3); d.Fits%int(1+work/learningWork) == 0 {
			d.Shapes[p] = d.Shapes[p].Learned(data, int(min(learningSteps, 1+learningWork/work/4)))
		}
		var ok bool
		if m.parts[p], ok = taylor.Fit(data, d.Shapes[p]); !ok {
			return m, false
		}
	}
	d.Fits++
	return m, true
}

// changes returns those of a part from the centre to each trial, or nil if there are none.
func (m *models) changes(p int, near []Trial) *mat.Dense {
	centre := m.centre.part(p)
	if p == constraints {
		m.sizes = make([]float64, len(centre))
	}
	if len(centre) == 0 {
		return nil
	}
	changes := mat.NewDense(len(near), len(centre), nil)
	for k, t := range near {
		row, distance := floats.SubTo(changes.RawRowView(k), t.part(p), centre), floats.Norm(m.near[k], 2)
		for i := 0; p == constraints && i < len(row); i++ {
			m.sizes[i] = max(m.sizes[i], math.Abs(row[i])/distance)
		}
	}
	for k := range near {
		m.normalize(p, changes.RawRowView(k))
		m.steepest[p] = max(m.steepest[p], floats.Norm(changes.RawRowView(k), 2)/floats.Norm(m.near[k], 2))
	}
	if m.steepest[p] == 0 {
		return nil
	}
	return changes
}

// normalize turns a part's changes into its model's outputs.
func (m *models) normalize(p int, changes []float64) []float64 {
	for i := 0; p == constraints && i < len(changes); i++ {
		if changes[i] /= m.sizes[i]; m.sizes[i] == 0 {
			changes[i] = 0
		}
	}
	return changes
}

// at returns the expected reply.
func (m *models) at(offset []float64) Reply {
	var values [parts][]float64
	for p, model := range m.parts {
		if values[p] = m.centre.part(p); model != nil {
			changes := model.At(offset)
			if p == constraints {
				floats.Mul(changes, m.sizes)
			}
			floats.Add(values[p], changes)
		}
	}
	count := len(m.centre.Inequalities)
	return Reply{values[cost][0], values[residuals], values[constraints][:count], values[constraints][count:]}
}

// lagrangian returns the derivatives of the Lagrangian by each model's outputs.
func (m *models) lagrangian(r Reply, multipliers []float64) [parts][]float64 {
	return [parts][]float64{{1}, scaled(2, r.Residuals), floats.MulTo(make([]float64, len(m.sizes)), multipliers[:len(m.sizes)], m.sizes)}
}

// normals returns the constraints' gradients.
func (m *models) normals(offset []float64) [][]float64 {
	normals := make([][]float64, len(m.sizes))
	slopes := mat.NewDense(len(offset), len(normals)+1, nil)
	if m.parts[constraints] != nil {
		slopes = m.parts[constraints].Slopes(offset)
	}
	for i, size := range m.sizes {
		normals[i] = scaled(size, mat.Col(nil, i, slopes))
	}
	return normals
}

// objective returns the total's gradient, and Gauss and Newton's part of its Hessian.
func (m *models) objective(offset []float64, r Reply) ([]float64, *mat.SymDense) {
	gradient, hessian := mat.NewVecDense(len(offset), nil), mat.NewSymDense(len(offset), nil)
	if m.parts[residuals] != nil {
		slopes := m.parts[residuals].Slopes(offset)
		gradient.MulVec(slopes, mat.NewVecDense(len(r.Residuals), scaled(2, r.Residuals)))
		hessian.SymOuterK(2, slopes)
	}
	if m.parts[cost] != nil {
		gradient.AddVec(gradient, m.parts[cost].Slopes(offset).ColView(0))
	}
	return gradient.RawVector().Data, hessian
}

// columns returns the length of the residuals' derivative by each coordinate, at the centre.
func (m *models) columns() []float64 {
	lengths := make([]float64, len(m.free))
	if m.parts[residuals] != nil {
		slopes := m.parts[residuals].Slopes(make([]float64, len(m.free)))
		for j := range lengths {
			lengths[j] = floats.Norm(slopes.RawRowView(j), 2)
		}
	}
	return lengths
}
