package cpu

import (
	"slices"
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
)

// tiler takes patches of one tensor's tiles to their spectra, or back. It first interleaves a
// group of planes in a stage, so that a vector holds one pixel of each and a transform never mixes lanes.
type tiler struct {
	*machine
	down, along tiling
	patches     patching // of tiles
	tensor      planes   // its strides
	back        bool

	spectra      kernel.Spectra
	vector       int // bytes
	row, sample  int // the stage's strides
	transform    kernel.GridKernel
	interleavers map[kernel.Interleave]kernel.GridKernel
	lines        []int // where those of a patch lie, from its first pixel on
}

// prepare compiles the kernels for a tensor of so many planes, which are taken so many at a time, and gives workers the memory for them.
func (t *tiler) prepare(planes, taken int, workers []worker) {
	t.listLines(min(planes, taken))
	size, points := t.patches.size, t.down.Rows*t.along.Rows
	t.vector = t.Lanes * t.Size
	t.row = t.along.places(span{0, size[2]}).count * t.vector
	t.sample = t.down.places(span{0, size[1]}).count * t.row
	t.spectra = kernel.Spectra{Item: t.vector, Point: oddLines(t.patches.sizes()[0] * t.vector)}
	t.spectra.Group = oddLines(points * t.spectra.Point)

	pointRow := t.along.Rows * t.spectra.Point
	spec := kernel.Transform{Down: t.down.Matrix, Along: t.along.Matrix, ToRow: pointRow, ToCol: t.spectra.Point, FromRow: t.row, FromCol: t.vector}
	if t.back {
		spec = kernel.Transform{Down: t.down.Transposed(), Along: t.along.Transposed(), ToRow: t.row, ToCol: t.vector, FromRow: pointRow, FromCol: t.spectra.Point}
	}
	var err error
	if t.transform, err = t.Transformer(spec); err != nil {
		t.note(err)
		return
	}
	for _, w := range workers {
		w.temps.reserve(t.transform.Scratch)
		w.turned.reserve(size[0] * t.sample)
	}
	t.interleavers = map[kernel.Interleave]kernel.GridKernel{}
	perSample := t.patches.counts[1] * t.patches.counts[2]
	for i := range perSample {
		for _, index := range [...]int{i, t.patches.count() - 1 - i} {
			spec, inside := t.clip(t.patches.patch(index))
			for _, spec.Planes = range edges(planes, t.Lanes) {
				if _, known := t.interleavers[spec]; !known && inside.pixels() > 0 {
					t.interleavers[spec], err = t.Interleaver(spec)
					t.note(err)
				}
			}
		}
	}
}

// listLines lists the lines of the caches that a patch has in so many planes.
func (t *tiler) listLines(planes int) {
	at := t.patches.patch(0)
	rows, cols := min(t.down.places(at.rows).count, t.down.size), min(t.along.places(at.cols).count, t.along.size)
	for i := range planes * at.samples.count * rows {
		first := i/rows/at.samples.count*t.tensor.channel + i/rows%at.samples.count*t.tensor.sample + i%rows*t.tensor.row
		for offset := first &^ (line - 1); offset < first+cols*t.Size; offset += line {
			t.lines = append(t.lines, offset)
		}
	}
	slices.Sort(t.lines)
	t.lines = kernel.ForFetches(slices.Compact(t.lines))
}

// ahead returns about what move will touch of a tensor.
func (t *tiler) ahead(tensor planes, tiles patch) kernel.Fetches {
	row, col := max(t.down.places(tiles.rows).first, 0), max(t.along.places(tiles.cols).first, 0)
	return kernel.Fetches{Base: uintptr(tensor.at) + uintptr(tiles.samples.first*tensor.sample+row*tensor.row+col*tensor.element), Offsets: t.lines}
}

// bytes returns the room for a patch's spectra in so many planes.
func (t *tiler) bytes(planes int) int { return ceilDiv(planes, t.Lanes) * t.spectra.Group }

// clip returns the pixels of some tiles that lie in the tensor, and the kernel that moves a row of them.
// Rows, and then samples, that follow one another both there and in the stage are joined into one.
func (t *tiler) clip(tiles patch) (spec kernel.Interleave, inside patch) {
	cols := t.along.places(tiles.cols)
	inside = patch{tiles.samples, t.down.places(tiles.rows).overlap(span{0, t.down.size}), cols.overlap(span{0, t.along.size})}
	if inside.rows.count <= 0 || inside.cols.count <= 0 {
		return spec, patch{}
	}
	spec = kernel.Interleave{Plane: t.tensor.channel, Cols: inside.cols.count, Back: t.back}
	if !t.back {
		spec.Before, spec.After = inside.cols.first-cols.first, cols.end()-inside.cols.end()
	}
	join := func(axis *span, there, staged int) bool {
		follows := spec.Cols*t.Size == there && spec.Cols*t.vector == staged
		if follows {
			spec.Cols, axis.count = spec.Cols*axis.count, 1
		}
		return follows
	}
	if join(&inside.rows, t.tensor.row, t.row) {
		join(&inside.samples, t.tensor.sample, t.sample)
	}
	return spec, inside
}

// move transforms some tiles of so many planes, in the tiler's direction.
func (t *tiler) move(w *worker, spectra unsafe.Pointer, tensor planes, count int, tiles patch) {
	spec, inside := t.clip(tiles)
	rows := t.down.places(tiles.rows)
	if !t.back {
		t.padRows(w, tiles.samples.count, rows, inside.pixels() == 0)
	}
	pixels := tensor.pixel(inside.samples.first, inside.rows.first, inside.cols.first)
	pixelAxes := [...]kernel.Axis{
		{Count: 1},
		{Count: inside.samples.count, To: t.sample, From: tensor.sample},
		{Count: inside.rows.count, To: t.row, From: tensor.row},
	}
	tileAxes := [...]kernel.Axis{
		{Count: tiles.samples.count, To: tiles.rows.count * tiles.cols.count * t.spectra.Item, From: t.sample},
		{Count: tiles.rows.count, To: tiles.cols.count * t.spectra.Item, From: t.down.step * t.row},
		{Count: tiles.cols.count, To: t.spectra.Item, From: t.along.step * t.vector},
	}
	var interleaver kernel.GridKernel
	for first := 0; first < count; first += t.Lanes {
		if planes := min(t.Lanes, count-first); planes != spec.Planes {
			spec.Planes = planes
			interleaver = t.interleavers[spec]
		}
		group := unsafe.Add(spectra, first/t.Lanes*t.spectra.Group)
		if t.back {
			t.run(w, t.transform, group, w.turned.at(0), tileAxes)
		}
		if inside.pixels() > 0 {
			t.run(w, interleaver, w.turned.at((inside.rows.first-rows.first)*t.row), unsafe.Add(pixels, first*tensor.channel), pixelAxes)
		}
		if !t.back {
			t.run(w, t.transform, group, w.turned.at(0), tileAxes)
		}
	}
}

// run takes its places and axes as they are on the way to the spectra.
func (t *tiler) run(w *worker, k kernel.GridKernel, to, from unsafe.Pointer, axes [3]kernel.Axis) {
	g := &w.grid
	if g.To, g.From, g.Axes = to, from, axes; t.back {
		g.To, g.From = from, to
		for i, a := range axes {
			g.Axes[i].To, g.Axes[i].From = a.From, a.To
		}
	}
	k.Run(g, w.temps.at(0))
}

// padRows zeroes the stage's rows that lie outside the tensor, or all of them.
func (t *tiler) padRows(w *worker, samples int, rows span, all bool) {
	above, below := max(-rows.first, 0), max(rows.end()-t.down.size, 0)
	if all {
		above, below = rows.count, 0
	}
	for sample := 0; sample < samples && above+below > 0; sample++ {
		stage := w.turned.data[sample*t.sample:][:rows.count*t.row]
		clear(stage[:above*t.row])
		clear(stage[len(stage)-below*t.row:])
	}
}
