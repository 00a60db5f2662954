package cpu

import (
	"slices"
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
)

const (
	// patchBytes is the most that a patch takes of one plane: a few such rows fit the first cache.
	patchBytes = 2 << 10
	// unfoldedBytes is how much to unfold at a time, so that it stays in the second cache.
	unfoldedBytes = 192 << 10
)

// slide is how a window moves along one axis. Tap t of place i reads the source at
// i*stride + taps[t].offset, or the padding if that lies outside it.
type slide struct {
	size, stride int
	taps         []tap // by increasing offset
	// The places are so many of the target's, step apart from the first.
	first, step, count int
}

// tap has its index along an axis of the window.
type tap struct{ index, offset int }

// slideOf returns how the result reads the image.
func slideOf(w *ir.Window, axis int) slide {
	s := slide{size: w.Image[axis], stride: w.Stride[axis], step: 1, count: w.Result[axis]}
	for t := range w.Size[axis] {
		s.taps = append(s.taps, tap{t, t*w.Dilation[axis] - w.Pad[axis]})
	}
	return s
}

// inside returns those of some places that read the source at an offset, and not the padding.
func (s *slide) inside(places span, offset int) span {
	reaching := func(edge int) int {
		return min(max(ceilDiv(max(edge-offset, 0), s.stride), places.first), places.end())
	}
	return span{reaching(0), reaching(s.size) - reaching(0)}
}

// patch is the places that are taken together: whole planes of several samples, whole
// rows of one, or part of a row.
type patch struct{ samples, rows, cols span }

func (p patch) pixels() int { return p.samples.count * p.rows.count * p.cols.count }

// patching cuts a batch of planes into patches. Each triple is for samples, rows and columns.
type patching struct{ whole, size, counts [3]int }

// newPatching is for a window of so many columns, each of which takes a copy of the patch.
func newPatching(k *kernel.Set, whole [3]int, window int) patching {
	return patchesOf(whole, max(min(patchBytes, unfoldedBytes/window)/k.Size, k.Lanes), k.Lanes)
}

// patchesOf gives a patch about so many places at most, and cuts a row only at multiples of unit.
func patchesOf(whole [3]int, room, unit int) patching {
	return patchesOfSize(whole, [3]int{evenly(whole[0], room/(whole[1]*whole[2]), 1), evenly(whole[1], room/whole[2], 1), evenly(whole[2], room, unit)})
}

func patchesOfSize(whole, size [3]int) patching {
	p := patching{whole: whole, size: size}
	for i := range whole {
		p.counts[i] = ceilDiv(whole[i], size[i])
	}
	return p
}

func (p *patching) count() int { return p.counts[0] * p.counts[1] * p.counts[2] }

func (p *patching) piece(axis, i int) span { return span{0, p.whole[axis]}.piece(i, p.size[axis]) }

func (p *patching) patch(i int) patch {
	row := i / p.counts[2]
	return patch{p.piece(0, row/p.counts[1]), p.piece(1, row%p.counts[1]), p.piece(2, i%p.counts[2])}
}

// sizes returns the pixels in the first patch and in the last. Every other equals one of them.
func (p *patching) sizes() [2]int {
	return [2]int{p.patch(0).pixels(), p.patch(p.count() - 1).pixels()}
}

// across returns which of the pieces of a row a patch has.
func (p *patching) across(at patch) int { return at.cols.first / p.size[2] }

// planes is a tensor of samples x channels x rows x columns, or its part from some sample and channel on.
type planes struct {
	at                            unsafe.Pointer
	sample, channel, row, element int // strides
}

func (r *runner) planes(buffer, channels int, size [2]int) planes {
	plane := area(size) * r.Size
	return planes{r.buffers[buffer], channels * plane, plane, size[1] * r.Size, r.Size}
}

func (p planes) from(sample, channel int) planes {
	p.at = unsafe.Add(p.at, sample*p.sample+channel*p.channel)
	return p
}

func (p planes) pixel(sample, row, col int) unsafe.Pointer {
	return unsafe.Add(p.at, sample*p.sample+row*p.row+col*p.element)
}

func area(size [2]int) int { return size[0] * size[1] }

// oddLines rounds a pitch up to an odd number of lines, which spreads rows over the sets of the cache.
func oddLines(bytes int) int { return (ceilDiv(bytes, line) | 1) * line }

// unfolder copies what a patch reads so that, for each tap, it lies in one piece and in the patch's
// own order: by row, then by sample, then by column. Each channel gets a copy for each column of the
// window. Taps that lie above one another share the rows of that copy (Cho and Brand, 2017).
type unfolder struct {
	down, along slide
	patches     *patching
	runs        []rowRun
	tapRows     []int // where each row of the window starts in a copy
	pitch       int   // between copies
	// For each piece of a row, the kernel for each column of the window, and then one for rows of padding.
	liners [][]kernel.Liner
}

// rowRun is rows of a copy that lie a stride apart in the source.
type rowRun struct {
	at, offset int // its first row in the copy, and the offset of the tap that starts there
	extra      int // how many more rows it has than the patch
}

func (m *machine) liner(l kernel.Line) kernel.Liner {
	liner, err := m.Liner(l)
	m.note(err)
	return liner
}

func (m *machine) newUnfolder(down, along slide, patches *patching, padding float64) unfolder {
	u := unfolder{down: down, along: along, patches: patches}
	u.pitch = oddLines(u.shareRows(patches.size[1]) * patches.size[0] * patches.size[2] * m.Size)
	for i := range patches.counts[2] {
		cols := patches.piece(2, i)
		var liners []kernel.Liner
		for j, t := range along.taps {
			in := along.inside(cols, t.offset)
			liners = append(liners, m.liner(kernel.Line{
				Count: in.count, ToStep: m.Size, FromStep: along.stride * m.Size,
				Before: in.first - cols.first, After: cols.end() - in.end(), Padding: padding, Prefetches: j == 0,
			}))
		}
		u.liners = append(u.liners, append(liners, m.liner(kernel.Line{ToStep: m.Size, Before: cols.count, Padding: padding})))
	}
	return u
}

// shareRows joins the taps whose rows overlap in a patch of so many, and returns the rows of a copy.
func (u *unfolder) shareRows(rows int) (height int) {
	var owners []int
	stride := u.down.stride
	for _, t := range u.down.taps {
		i := slices.IndexFunc(u.runs, func(r rowRun) bool {
			return (t.offset-r.offset)%stride == 0 && (t.offset-r.offset)/stride <= rows+r.extra
		})
		if i < 0 {
			i, u.runs = len(u.runs), append(u.runs, rowRun{offset: t.offset})
		}
		u.runs[i].extra = (t.offset - u.runs[i].offset) / stride
		owners, u.tapRows = append(owners, i), append(u.tapRows, u.runs[i].extra)
	}
	for i := range u.runs {
		u.runs[i].at = height
		height += rows + u.runs[i].extra
	}
	for t, i := range owners {
		u.tapRows[t] += u.runs[i].at
	}
	return height
}

// channelBytes returns the room for the copies of one channel.
func (u *unfolder) channelBytes() int { return len(u.along.taps) * u.pitch }

// tapAt returns where a tap's elements start among the copies of a channel.
func (u *unfolder) tapAt(p patch, row, col, size int) int {
	return col*u.pitch + u.tapRows[row]*p.samples.count*p.cols.count*size
}

// stretches is memory to prefetch: for each of some samples, so many bytes from the same place in each plane.
type stretches struct {
	at                     uintptr
	bytes, samples, sample int
	done                   int // bytes of the first sample
}

// reads returns the stretches that a patch reads, from the first plane's on.
func (u *unfolder) reads(source planes, p patch) stretches {
	first, last := [2]int{}, [2]int{}
	for axis, places := range [...]span{p.rows, p.cols} {
		s := [...]*slide{&u.down, &u.along}[axis]
		if len(s.taps) == 0 {
			return stretches{}
		}
		first[axis] = max(places.first*s.stride+s.taps[0].offset, 0)
		last[axis] = min((places.end()-1)*s.stride+s.taps[len(s.taps)-1].offset, s.size-1)
	}
	return stretches{
		at:    uintptr(source.at) + uintptr(p.samples.first*source.sample+first[0]*source.row+first[1]*source.element),
		bytes: (last[0]-first[0])*source.row + (last[1]-first[1]+1)*source.element, samples: p.samples.count, sample: source.sample,
	}
}

// take returns the next so many bytes, if any are left.
func (s *stretches) take(bytes int) (at uintptr, ok bool) {
	if s.samples == 0 {
		return 0, false
	}
	at = s.at + uintptr(s.done)
	if s.done += bytes; s.done >= s.bytes {
		s.at, s.samples, s.done = s.at+uintptr(s.sample), s.samples-1, 0
	}
	return at, true
}

// unfold copies what a patch reads of the first so many channels.
func (u *unfolder) unfold(l *kernel.Lines, to unsafe.Pointer, source planes, channels int, p patch) {
	liners, copies := u.liners[u.patches.across(p)], len(u.along.taps)
	width := p.cols.count * source.element
	row := p.samples.count * width
	for _, run := range u.runs {
		rows := span{p.rows.first, p.rows.count + run.extra}
		in, top := u.down.inside(rows, run.offset), run.at-rows.first
		for _, outside := range [...]span{{rows.first, in.first - rows.first}, {in.end(), rows.end() - in.end()}} {
			if outside.count > 0 {
				l.To, l.From = unsafe.Add(to, (top+outside.first)*row), source.at
				l.Axes = [...]kernel.Axis{{Count: 1}, {Count: channels * copies, To: u.pitch}, {Count: outside.count * p.samples.count, To: width}}
				liners[copies].Run(l)
			}
		}
		if in.count == 0 {
			continue
		}
		l.Ahead = ceilDiv(patchBytes, in.count*row) * source.channel
		l.Axes = [...]kernel.Axis{
			{Count: channels, To: u.channelBytes(), From: source.channel},
			{Count: p.samples.count, To: width, From: source.sample},
			{Count: in.count, To: row, From: u.down.stride * source.row},
		}
		for i, t := range u.along.taps {
			col := 0
			if cols := u.along.inside(p.cols, t.offset); cols.count > 0 {
				col = cols.first*u.along.stride + t.offset
			}
			l.To, l.From = unsafe.Add(to, i*u.pitch+(top+in.first)*row), source.pixel(p.samples.first, in.first*u.down.stride+run.offset, col)
			liners[i].Run(l)
		}
	}
}
