package importer

import (
	"math"
	"slices"
	"strings"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/nn"
	"github.com/violin/violin/internal/sys/hostmem"
)

// resampling takes one axis from a length to another.
type resampling struct {
	*node
	axis, from, to int
	scale          float64
	start, end     float64 // of the region, for tf_crop_and_resize
}

// largestTent is the greatest factor for which one convolution beats looking up each tap.
const largestTent = 16

func resize(n *node) {
	x := n.x(0)
	if !isReal(n.in(0).typ) && n.text("mode", "nearest") != "nearest" {
		n.fail("it interpolates between integers, whose rounding the format leaves open")
	}
	all := n.resamplings()
	if layer := n.upsampling(all); layer != nil {
		n.result(layer(x, int(all[0].scale)))
		return
	}
	for _, r := range all {
		x = r.apply(x)
	}
	n.result(x)
}

// upsampling returns the layer that enlarges images as the resamplings do, if there is one. It needs no lookups.
func (n *node) upsampling(all []resampling) func(expr.Value, int) expr.Value {
	if n.in(0).rank() != 4 || len(all) != 2 || min(all[0].axis, all[1].axis) != 2 || all[0].scale != all[1].scale {
		return nil
	}
	r := all[0]
	centres := strings.HasSuffix(n.text("coordinate_transformation_mode", "half_pixel"), "half_pixel")
	switch mode := n.text("mode", "nearest"); {
	case mode == "nearest" && r.repeats():
		return nn.Upsample
	case mode == "linear" && centres && r.scale == math.Floor(r.scale) && r.scale >= 1 && r.scale <= largestTent && native(n.x(0)):
		return nn.UpsampleLinear
	}
	return nil
}

func (n *node) resamplings() (all []resampling) {
	const region, scales, sizes = 1, 2, 3
	axes := n.axes(n.ints("axes"), n.in(0).rank())
	given := func(i, each int) bool {
		if n.has(i) && !n.in(i).empty() && size(n.in(i).shape) != float64(each*len(axes)) {
			n.fail("its input %q does not fit %d axes", n.source.Input[i], len(axes))
		}
		return n.has(i) && !n.in(i).empty()
	}
	crops := n.text("coordinate_transformation_mode", "") == "tf_crop_and_resize"
	if given(scales, 1) == given(sizes, 1) || crops && !given(region, 2) {
		n.fail("it needs either scales or sizes, and a region if it crops")
	}
	for i, axis := range axes {
		r := resampling{node: n, axis: axis, from: n.in(0).shape[axis], end: 1, scale: 1}
		if crops {
			r.start, r.end = n.realsIn(region)[i], n.realsIn(region)[i+len(axes)]
		}
		if given(scales, 1) {
			r.scale = n.realsIn(scales)[i]
		} else if r.to = n.lengthsIn(sizes)[i]; r.to != r.from {
			r.scale = float64(n.fixed(r.to)) / float64(n.fixed(r.from))
		}
		all = append(all, r)
	}
	if policy := n.text("keep_aspect_ratio_policy", "stretch"); policy != "stretch" && given(sizes, 1) {
		var ratios []float64
		for _, r := range all {
			ratios = append(ratios, r.scale)
		}
		scale := map[string]float64{"not_larger": slices.Min(ratios), "not_smaller": slices.Max(ratios)}[policy]
		for i := range all {
			all[i].scale, all[i].to = scale, int(scale*float64(n.fixed(all[i].from))+0.5)
		}
	}
	return slices.DeleteFunc(all, func(r resampling) bool { return r.scale == 1 && r.start == 0 && r.end == 1 })
}

// source returns where an element of the result lies in the input.
func (r resampling) source(i int) float64 {
	x, last, exact := float64(i), float64(r.from-1), r.scale*float64(r.from)
	switch mode := r.text("coordinate_transformation_mode", "half_pixel"); {
	case mode == "asymmetric":
		return x / r.scale
	case mode == "half_pixel_symmetric":
		return float64(r.from)/2*(1-float64(r.to)/exact) + (x+0.5)/r.scale - 0.5
	case mode == "tf_crop_and_resize" && r.to == 1:
		return (r.start + r.end) / 2 * last
	case mode != "half_pixel" && r.to == 1:
		return 0
	case mode == "align_corners" || mode == "tf_crop_and_resize":
		if math.Abs(exact-float64(r.to)) > 1e-4*exact {
			r.fail("runtimes disagree on where the corners lie when a scale gives a fractional length; give sizes")
		}
		return r.start*last + x*(r.end-r.start)*last/float64(r.to-1)
	}
	return (x+0.5)/r.scale - 0.5
}

func (r resampling) nearest(x float64) int {
	x = float64(float32(x)) // so that a tie is one in spite of the scale's rounding
	switch r.text("nearest_mode", "round_prefer_floor") {
	case "round_prefer_floor":
		x = math.Ceil(x - 0.5)
	case "round_prefer_ceil":
		x += 0.5
	case "ceil":
		x = math.Ceil(x)
	}
	return int(math.Floor(x))
}

// kernel returns the weight of an element at a distance, and the distance at which weights end.
func (r resampling) kernel() (weight func(d float64) float64, reach float64) {
	if r.text("mode", "") == "linear" {
		return func(d float64) float64 { return max(1-d, 0) }, 1
	}
	a := r.float("cubic_coeff_a", -0.75)
	return func(d float64) float64 { // Keys's cubic
		if d <= 1 {
			return ((a+2)*d-(a+3))*d*d + 1
		}
		d = min(d, 2)
		return a * (d - 1) * (d - 2) * (d - 2)
	}, 2
}

func (r resampling) apply(x expr.Value) expr.Value {
	nearest := r.text("mode", "nearest") == "nearest"
	if expr.Varies(r.from) && nearest && r.repeats() {
		count := int(r.scale)
		return x.Unsqueeze(r.axis + 1).Broadcast(with(x.Shape(), r.axis, r.from, count)...).Reshape(with(x.Shape(), r.axis, r.Times(r.from, count))...)
	}
	exact := float64(float32(r.scale * float64(r.fixed(r.from))))
	if !(exact >= 0.5 && exact < longest) {
		r.fail("it would give axis %d a length of %g", r.axis, exact)
	}
	if r.to == 0 {
		r.to = int(exact)
	}
	r.check(hostmem.Reserve(int64(r.to) * 256))
	sources, outside := make([]float64, r.to), make([]int, r.to)
	for i := range sources {
		sources[i] = r.source(i)
		outside[i] = truth(!(sources[i] >= 0 && sources[i] <= float64(r.from-1))).whole
	}
	if nearest {
		picks := make([]int, r.to)
		for i, source := range sources {
			picks[i] = min(max(r.nearest(source), 0), r.from-1)
		}
		x = x.Take(r.axis, r.integers(picks))
	} else {
		x = r.interpolate(x, sources)
	}
	if r.text("coordinate_transformation_mode", "") == "tf_crop_and_resize" {
		x = expr.Select(along(r.integers(outside).Bool(), r.axis, x.Rank()), r.float("extrapolation_value", 0), x)
	}
	return x
}

// repeats reports whether taking the nearest element repeats each a whole number of times.
func (r resampling) repeats() bool {
	mode, rounding := r.text("coordinate_transformation_mode", "half_pixel"), r.text("nearest_mode", "round_prefer_floor")
	return r.scale == math.Floor(r.scale) && r.scale >= 1 && r.scale <= mostFolded &&
		(mode == "asymmetric" && rounding == "floor" || mode == "half_pixel" && rounding != "floor" && rounding != "ceil")
}

// interpolate sums a weighted lookup for each tap.
func (r resampling) interpolate(x expr.Value, sources []float64) expr.Value {
	weight, reach := r.kernel()
	shrink := 1.0
	if r.flag("antialias") {
		shrink = min(r.scale, 1)
	}
	half := int(math.Ceil(reach / shrink))
	if half > mostFolded {
		r.fail("it shrinks an axis %g times, which is too many", 1/shrink)
	}
	y, totals := r.Zeros(), make([]float64, r.to)
	for tap := 1 - half; tap <= half; tap++ {
		picks, weights := make([]int, r.to), make([]float64, r.to)
		for i, source := range sources {
			at := int(math.Floor(source)) + tap
			if picks[i] = min(max(at, 0), r.from-1); picks[i] == at || !r.flag("exclude_outside") {
				weights[i] = weight(math.Abs(float64(at)-source) * shrink)
			}
			totals[i] += weights[i]
		}
		y = y.Add(x.Take(r.axis, r.integers(picks)).Mul(along(r.Vector(weights...), r.axis, x.Rank())))
	}
	if shrink < 1 || r.flag("exclude_outside") {
		y = y.Div(along(r.Vector(totals...), r.axis, x.Rank()))
	}
	return y
}
