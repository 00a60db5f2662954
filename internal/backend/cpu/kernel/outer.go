package kernel

import (
	"encoding/binary"
	"math/bits"
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/simd"
	"github.com/violin/violin/internal/backend/cpu/x86"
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
	// Paired takes two values of k at a time, and so K must be even. They lie side by side in both factors.
	Paired bool
	// Padded is set if B's rows can be read up to a whole vector.
	Padded bool
}

// PairedRows is the most rows in a Paired tile.
const PairedRows = 12

// Pairs returns the kernels that move pairs of elements, if n columns gain from a Paired kernel, and else nil.
// A tile of one vector loads once for each multiply-add, which costs a third of its speed. Pairs fill two.
func (s *Set) Pairs(n int) *Set {
	if s.Lanes < 16 || n <= s.Lanes/2 || n > s.Lanes {
		return nil
	}
	return &Set{Size: 2 * s.Size, Lanes: s.Lanes / 2, target: simd.Target{Size: 2 * s.Size, Bytes: s.target.Bytes}}
}

// span returns the values of k in a step.
func (o Outer) span() int {
	if o.Paired {
		return 2
	}
	return 1
}

// TileFor returns the fastest tile for a product of m rows and n columns, with at most so many rows.
func (s *Set) TileFor(m, n, most int) (rows, cols int) {
	if !s.Compiled() {
		return s.prebuiltTile(m, most)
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
		return s.prebuiltOuter(o), nil
	}
	routine, err := outers.get(s.target, o, func(w *simd.Writer) { outerWriter{w, o}.write() })
	if err != nil {
		return nil, err
	}
	return &Product{Scratch: routine.Scratch, routine: routine, pass: bits.TrailingZeros(uint(o.Pass)), beats: min(o.Later, 1) * o.Rows, paired: o.Paired}, nil
}

type outerWriter struct {
	*simd.Writer
	Outer
}

func (w outerWriter) vectors() int { return (w.Cols*w.span() + w.Lanes() - 1) / w.Lanes() }

// count returns the lanes in a tile's vector.
func (w outerWriter) count(vector int) int { return min(w.Lanes(), w.Cols*w.span()-vector*w.Lanes()) }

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
		repeat(w.Writer, unsafe.Offsetof(tiles.singles), func() { w.steps(w.span(), 0) })
		if w.Paired {
			storeResults(w.Writer, c, w.joinPairs())
		} else {
			storeResults(w.Writer, c, w.results())
		}
	})
}

func (w outerWriter) results() (results []result) {
	for i := range w.Rows {
		for j := range w.vectors() {
			results = append(results, result{w.sum(i, j), i*w.CRow + j*w.Bytes, w.count(j)})
		}
	}
	return results
}

// joinPairs adds the neighbouring lanes of each row's two vectors.
func (w outerWriter) joinPairs() (results []result) {
	var numbers []byte
	for lane := range uint32(w.Lanes()) {
		numbers = binary.LittleEndian.AppendUint32(numbers, 2*lane)
	}
	evens, spare := w.sum(w.Rows, 0), w.sum(w.Rows, 1)
	w.Do(x86.Load, evens, 0, w.Constant(numbers))
	for i := range w.Rows {
		for j := range w.vectors() {
			w.DoWith(x86.Permute, spare, 0, w.sum(i, j).Direct(), 0xb1)
			w.Do(x86.Add, w.sum(i, j), w.sum(i, j), spare.Direct())
		}
		w.Do(x86.PickFromTwo, w.sum(i, 0), evens, w.sum(i, 1).Direct())
		results = append(results, result{w.sum(i, 0), i * w.CRow, w.Cols})
	}
	return results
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
	for k := 0; k < count; k += w.span() {
		for i := k * ahead / count; i < (k+w.span())*ahead/count; i++ {
			for j := range w.AheadLines {
				w.Prefetch(x86.ToReadLater, atAhead.At(i*w.AheadRow+j*line))
			}
		}
		for j := range w.vectors() {
			lanes := w.count(j)
			if w.Padded {
				lanes = w.Lanes()
			}
			w.Load(row+x86.Vec(j), atB.At(k*w.BStep+j*w.Bytes), lanes)
		}
		for i := range w.Rows {
			if w.EVEX && w.vectors() == 1 {
				w.Vector(x86.Instr{Op: mulAdd, Size: w.Size, Bytes: w.Bytes, To: w.sum(i, 0), X: row, Y: atA.At(k*w.AStep + i*w.ARow), Repeat: true})
				continue
			}
			x := row + x86.Vec(w.vectors()+turn%spare)
			turn++
			w.Vector(x86.Instr{Op: x86.Broadcast, Size: w.span() * w.Size, Bytes: w.Bytes, To: x, Y: atA.At(k*w.AStep + i*w.ARow)})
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
