package cpu

import (
	"math"
	"slices"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
)

// A correlation of r taps gives m results from m+r-1 products: those of two polynomials at so many
// points (Toom and Cook; Lavin and Gray, 2016). Rounding errors grow fast with the points, so
// there are six at most, and a longer window is a sum of pieces.
const mostResults, mostTaps = 4, 3

// finitePoints lists, for each number of points, all but the one at infinity. They are short binary
// fractions, so that only the filter's matrix is rounded, and near 1, so that little cancels.
var finitePoints = [...][]float64{2: {0}, 3: {0, 1}, 4: {0, 1, -1}, 5: {0, 1, -1, 0.5}, 6: {0, 0.625, -0.625, 1.5, -1.5}}

// tiling is how the tiles of one tensor lie along an axis, and the matrix that takes a tile to its points.
type tiling struct {
	kernel.Matrix
	origin, step, size int
}

// places returns what some tiles cover, which may reach beyond the tensor.
func (t *tiling) places(tiles span) span {
	return span{t.origin + tiles.first*t.step, (tiles.count-1)*t.step + t.Cols}
}

// bilinear is an algorithm along one axis. At each point it multiplies the source's value by the
// filter's, and the transpose of the target's matrix takes the products to a tile of the target.
type bilinear struct {
	source, filter, target tiling
	tiles                  int
}

// correlation is the taps that read neighbouring places of one phase of the source, for one phase of the target.
type correlation struct {
	taps  []tap
	phase int
}

// newBilinear returns the algorithm for Conv, or for ConvImage, whose tiles have m places in each
// phase of the target. It reports false if the matrices would be too large.
func newBilinear(op ir.Op, w *ir.Window, axis, m int) (b bilinear, ok bool) {
	phases, size := []slide{slideOf(w, axis)}, w.Result[axis]
	if op == ir.ConvImage {
		phases, size = phasesOf(w, axis), w.Image[axis]
	}
	if dilation := w.Dilation[axis]; w.Stride[axis] == 1 && dilation > 1 && m > 1 {
		phases = phases[0].comb(min(dilation, kernel.MaxSide))
	}
	stride, step := phases[0].stride, phases[0].step
	var pieces []correlation
	first, last, points := math.MaxInt, math.MinInt, 0
	for _, p := range phases {
		for _, t := range p.taps {
			i := slices.IndexFunc(pieces, func(c correlation) bool {
				return m > 1 && c.phase == p.first && len(c.taps) < mostTaps && c.taps[len(c.taps)-1].offset+stride == t.offset
			})
			if points++; i < 0 {
				i, pieces, points = len(pieces), append(pieces, correlation{phase: p.first}), points+m-1
			}
			pieces[i].taps = append(pieces[i].taps, t)
			first, last = min(first, t.offset), max(last, t.offset+(m-1)*stride)
		}
	}
	if points == 0 || max(points, last-first+1, m*step, w.Size[axis]) > kernel.MaxSide {
		return b, false
	}
	b = bilinear{
		source: tiling{kernel.Matrix{Rows: points, Cols: last - first + 1}, first, m * stride, phases[0].size},
		filter: tiling{kernel.Matrix{Rows: points, Cols: w.Size[axis]}, 0, w.Size[axis], w.Size[axis]},
		target: tiling{kernel.Matrix{Rows: points, Cols: m * step}, 0, m * step, size},
		tiles:  ceilDiv(size, m*step),
	}
	row := 0
	for _, c := range pieces {
		for point := range m + len(c.taps) - 1 {
			source, filter, target := toomCook(m, len(c.taps), point)
			for i, x := range source {
				b.source.At[row][c.taps[0].offset-first+i*stride] = float32(x)
			}
			for i, x := range filter {
				b.filter.At[row][c.taps[i].index] = float32(x)
			}
			for i, x := range target {
				b.target.At[row][c.phase+i*step] = float32(x)
			}
			row++
		}
	}
	return b, true
}

// comb cuts a slide without strides into phases, whose places lie step apart. Taps that far apart are then neighbours.
func (s slide) comb(step int) (phases []slide) {
	for first := range step {
		p := slide{size: s.size, stride: step, first: first, step: step}
		for _, t := range s.taps {
			p.taps = append(p.taps, tap{t.index, t.offset + first})
		}
		phases = append(phases, p)
	}
	return phases
}

// toomCook returns one point's row of each matrix, for m results of r taps.
func toomCook(m, r, point int) (source, filter, target []float64) {
	filter, target = make([]float64, r), make([]float64, m)
	if r == 1 {
		filter[0], target[point] = 1, 1
		return target, filter, target
	}
	// The source's row is the polynomial whose roots are the other finite points.
	points := finitePoints[m+r-1]
	source = []float64{1}
	for i, root := range points {
		if i != point {
			source = slices.Insert(source, 0, 0)
			for k := range len(source) - 1 {
				source[k] -= root * source[k+1]
			}
		}
	}
	if point == len(points) {
		filter[r-1], target[m-1] = 1, 1
		return source, filter, target
	}
	p, value := points[point], 0.0
	for _, c := range slices.Backward(source) {
		value = value*p + c
	}
	for i := range filter {
		filter[i] = math.Pow(p, float64(i)) / value
	}
	for i := range target {
		target[i] = math.Pow(p, float64(i))
	}
	return source, filter, target
}
