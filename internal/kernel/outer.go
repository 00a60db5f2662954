package kernel

import (
	"math/bits"
	"unsafe"

	"github.com/violin/violin/internal/simd"
	"github.com/violin/violin/internal/x86"
)

// Outer describes a kernel that computes tiles of C = A B as sums of outer
// products. It broadcasts the elements of A, and reads B in vectors.
type Outer struct {
	Rows, Cols  int // of a tile
	ARow, AStep int // between rows of A, and between values of k
	BStep, CRow int
	Pass        int // the values of k in a pass of the loop: a power of two
	// Each pass prefetches AheadLines lines from each of AheadRows places, AheadRow apart.
	AheadLines, AheadRows, AheadRow int
	// Later is how many of Tiles.Later to prefetch from.
	Later int
}

// TileFor returns the fastest tile for a product of m rows and n columns, with at most so many rows.
func (s *Set) TileFor(m, n, most int) (rows, cols int) {
	if !s.Compiled() {
		return min(m, most, portableRows), 2 * portableLanes
	}
	// cost is in half-cycles for each value of k: a core does two multiply-adds
	// and two loads in a cycle, and waits four cycles for a sum. Other work counts a little.
	cost := func(rows, vectors int) float64 {
		if rows*vectors == 0 {
			return 0
		}
		return float64(max(rows*vectors, rows+vectors, 8)) + float64(rows+2*vectors)/4
	}
	var best float64
	sums, across := s.target.Registers()*3/4, (n+s.Lanes-1)/s.Lanes
	for vectors := 1; vectors <= min(across, 4); vectors++ {
		for height := min(m, most, 16, sums/vectors, (s.target.Registers()-1-vectors)/vectors); height > 0; height-- {
			panel := func(rows int) float64 {
				return float64(across/vectors)*cost(rows, vectors) + cost(rows, across%vectors)
			}
			if total := float64(m/height)*panel(height) + panel(m%height); rows == 0 || total < best {
				best, rows, cols = total, height, vectors*s.Lanes
			}
		}
	}
	return rows, cols
}

var outers cache[Outer]

// Outer returns a kernel.
func (s *Set) Outer(o Outer) (*Product, error) {
	if !s.Compiled() {
		return &Product{portable: byType(s, portableOuter[float32], portableOuter[float64])(o)}, nil
	}
	routine, err := outers.get(s.target, o, func(w *simd.Writer) { outerWriter{w, o}.write() })
	if err != nil {
		return nil, err
	}
	return &Product{Scratch: routine.Scratch, routine: routine, pass: bits.TrailingZeros(uint(o.Pass)), beats: min(o.Later, 1) * o.Rows}, nil
}

type outerWriter struct {
	*simd.Writer
	Outer
}

func (w outerWriter) vectors() int { return (w.Cols + w.Lanes() - 1) / w.Lanes() }

// count returns the lanes in a tile's vector.
func (w outerWriter) count(vector int) int { return min(w.Lanes(), w.Cols-vector*w.Lanes()) }

func (w outerWriter) sum(row, vector int) x86.Vec { return x86.Vec(row*w.vectors() + vector) }

func (w outerWriter) write() {
	later := []x86.Reg{x86.R11, x86.R12, x86.R13, x86.R14}[:w.Later]
	for i, r := range later {
		w.Move(r.Direct(), argument(unsafe.Offsetof(tiles.Later)).Plus(8*i))
	}
	eachTile(w.Writer, w.Rows*w.vectors(), w.Cols, func(c x86.Operand) {
		if w.Later > 0 {
			w.beats(later)
		}
		repeat(w.Writer, unsafe.Offsetof(tiles.passes), w.pass)
		repeat(w.Writer, unsafe.Offsetof(tiles.singles), func() { w.steps(1, 0) })
		var results []result
		for i := range w.Rows {
			for j := range w.vectors() {
				results = append(results, result{w.sum(i, j), i*w.CRow + j*w.Bytes, w.count(j)})
			}
		}
		storeResults(w.Writer, c, results)
	})
}

func (w outerWriter) pass() {
	w.steps(w.Pass, w.AheadRows)
	if w.AheadRows > 0 {
		w.Add(atAhead.Direct(), argument(unsafe.Offsetof(tiles.AheadStep)))
	}
}

// steps takes so many values of k, with the prefetches of so many rows spread among them.
func (w outerWriter) steps(count, ahead int) {
	row := w.sum(w.Rows, 0) // the first register for a row of B
	spare, turn := w.Registers()-int(row)-w.vectors(), 0
	for k := range count {
		for i := k * ahead / count; i < (k+1)*ahead/count; i++ {
			for j := range w.AheadLines {
				w.Prefetch(x86.ToReadLater, atAhead.At(i*w.AheadRow+j*line))
			}
		}
		for j := range w.vectors() {
			w.Load(row+x86.Vec(j), atB.At(k*w.BStep+j*w.Bytes), w.count(j))
		}
		for i := range w.Rows {
			if w.EVEX && w.vectors() == 1 {
				w.Vector(x86.Instr{Op: mulAdd, Size: w.Size, Bytes: w.Bytes, To: w.sum(i, 0), X: row, Y: atA.At(k*w.AStep + i*w.ARow), Repeat: true})
				continue
			}
			x := row + x86.Vec(w.vectors()+turn%spare)
			turn++
			w.Do(x86.Broadcast, x, 0, atA.At(k*w.AStep+i*w.ARow))
			for j := range w.vectors() {
				w.Do(mulAdd, w.sum(i, j), x, (row + x86.Vec(j)).Direct())
			}
		}
	}
	w.Advance(atA.Direct(), count*w.AStep)
	w.Advance(atB.Direct(), count*w.BStep)
}

// beats writes the first part of a tile's loop, which has a beat for each of the
// tile's rows. A beat prefetches a tile's width from each of the later arrays.
func (w outerWriter) beats(later []x86.Reg) {
	const beats, offset = x86.BX, x86.DX
	w.Set(beats.Direct(), w.Rows)
	w.Set(offset.Direct(), 0)
	w.RepeatOnceOrMore(beats.Direct(), func() {
		for _, r := range later {
			for at := 0; at < w.Cols*w.Size; at += line {
				w.Prefetch(x86.ToReadLater, r.Indexed(offset).Plus(at))
			}
		}
		w.Add(offset.Direct(), argument(unsafe.Offsetof(tiles.LaterStep)))
		repeat(w.Writer, unsafe.Offsetof(tiles.beat), w.pass)
	})
	for _, r := range later {
		w.Add(r.Direct(), argument(unsafe.Offsetof(tiles.LaterTile)))
	}
}
