package kernel

import (
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/simd"
	"github.com/violin/violin/internal/backend/cpu/x86"
)

// These kernels do a separate convolution in each lane. They work on a grid, which has a vector
// for each pixel and a lane for each plane. Only the compiled levels have them.

// Turn describes a kernel that transposes pieces of some planes into a grid, or back.
type Turn struct {
	Planes, Pixels int // of a piece: at most Lanes each
	Stride         int // between the planes
	Back           bool
}

// Turns is the arguments of a Turner.
type Turns struct {
	Planes, Grid unsafe.Pointer
	// Pieces has, for each piece, its offset in the first plane and then each pixel's in the grid.
	Pieces []int
	// Ahead is the bytes from a piece to what it prefetches, which need not be valid.
	Ahead int
}

// Turner is the kernel for a Turn.
type Turner struct{ routine *simd.Routine }

var turners cache[Turn]

// Turner returns a kernel.
func (s *Set) Turner(t Turn) (Turner, error) {
	routine, err := turners.get(s.target, t, t.write)
	return Turner{routine}, err
}

// Run moves the pieces, of which there may be none.
func (k Turner) Run(t *Turns) { k.routine.Run(unsafe.Pointer(t), nil) }

func (t Turn) write(w *simd.Writer) {
	const grid, list, piece, ahead, pixel, left = x86.R9, x86.R10, x86.R11, x86.R12, x86.CX, x86.BX
	var args Turns
	w.Move(grid.Direct(), argument(unsafe.Offsetof(args.Grid)))
	w.Move(ahead.Direct(), argument(unsafe.Offsetof(args.Ahead)))
	loadSlice(w, list, left, unsafe.Offsetof(args.Pieces))
	inGrid := func(i int) x86.Operand {
		w.Move(pixel.Direct(), list.At(8*(1+i)))
		return grid.Indexed(pixel)
	}
	inPlane := func(i int) x86.Operand {
		w.Prefetch(x86.ToReadLater, piece.Indexed(ahead).Plus(i*t.Stride))
		return piece.At(i * t.Stride)
	}
	w.While(left.Direct(), 1+t.Pixels, func() {
		w.Move(piece.Direct(), argument(unsafe.Offsetof(args.Planes)))
		w.Add(piece.Direct(), list.At(0))
		if t.Back {
			for i := range t.Pixels {
				w.Load(x86.Vec(i), inGrid(i), w.Lanes())
			}
			for i, v := range transposeSquare(w)[:t.Planes] {
				w.Store(inPlane(i), v, t.Pixels)
			}
		} else {
			for i := range t.Planes {
				w.Load(x86.Vec(i), inPlane(i), t.Pixels)
			}
			for i, v := range transposeSquare(w)[:t.Pixels] {
				w.Store(inGrid(i), v, w.Lanes())
			}
		}
		w.Advance(list.Direct(), 8*(1+t.Pixels))
	})
}

// transposeSquare transposes the first Lanes registers, with one to spare, and returns where the columns are.
func transposeSquare(w *simd.Writer) []x86.Vec {
	rows, spare := make([]x86.Vec, w.Lanes()), x86.Vec(w.Lanes())
	for i := range rows {
		rows[i] = x86.Vec(i)
	}
	for apart := 1; apart < len(rows); apart *= 2 {
		size, mixes := apart*w.Size, [2]simd.Exchange{{Op: x86.MixLow}, {Op: x86.MixHigh}}
		if size >= 16 { // the even quarters or halves of both vectors, and the odd ones
			if size, mixes = w.Size, [2]simd.Exchange{{Op: x86.SwapHalves, Imm: 0x20}, {Op: x86.SwapHalves, Imm: 0x31}}; w.EVEX {
				mixes = [2]simd.Exchange{{Op: x86.ShuffleQuarters, Imm: 0x88}, {Op: x86.ShuffleQuarters, Imm: 0xdd}}
			}
		}
		for i := range rows {
			if i&apart != 0 {
				continue
			}
			x, y := rows[i], rows[i+apart]
			for j, to := range [...]x86.Vec{spare, y} {
				w.Vector(x86.Instr{Op: mixes[j].Op, Size: size, Bytes: w.Bytes, To: to, X: x, Y: y.Direct(), Imm: mixes[j].Imm})
			}
			rows[i], spare = spare, x
		}
		for i := 1; size > w.Size && i < len(rows); i += 4 { // mixing pairs leaves four columns in the order 0, 2, 1, 3
			rows[i], rows[i+1] = rows[i+1], rows[i]
		}
	}
	return rows
}

// Lanewise describes a kernel that computes tiles of a grid C. Each vector of a tile is a sum, over
// taps, of one vector of A times its own vector of B.
type Lanewise struct {
	Rows, Cols             int // of a tile
	BRow, BCol, CRow, CCol int
	Adds                   bool // to C, instead of replacing it
}

// LaneTile is where a tile starts in each grid.
type LaneTile struct{ A, B, C int }

// LaneTiles is the arguments of a LaneProduct. Either list may be empty.
type LaneTiles struct {
	A, B, C unsafe.Pointer
	Tiles   []LaneTile
	Taps    []Tap
}

// LaneProduct is the kernel for a Lanewise.
type LaneProduct struct{ routine *simd.Routine }

// LaneTileFor returns the fastest tile for covering so many rows and columns. The last may overhang.
func LaneTileFor(rows, cols int) (tile [2]int) {
	const (
		most     = 14 // sums
		overhead = 3  // of a tap, in multiply-adds
		latency  = 9  // the least that a tap takes
	)
	best := 0
	for width := min(cols, most); width > 0; width-- {
		for height := min(rows, most/width); height > 0; height-- {
			cost := ((rows + height - 1) / height) * ((cols + width - 1) / width) * max(height*width+overhead, latency)
			if best == 0 || cost < best {
				best, tile = cost, [2]int{height, width}
			}
		}
	}
	return tile
}

var laneProducts cache[Lanewise]

// LaneProduct returns a kernel.
func (s *Set) LaneProduct(l Lanewise) (LaneProduct, error) {
	routine, err := laneProducts.get(s.target, l, l.write)
	return LaneProduct{routine}, err
}

// Run computes the tiles.
func (k LaneProduct) Run(t *LaneTiles) { k.routine.Run(unsafe.Pointer(t), nil) }

func (l Lanewise) write(w *simd.Writer) {
	const a, b, at, tile, tap, tilesLeft, tapsLeft = x86.R8, x86.R9, x86.R10, x86.R11, x86.R12, x86.BX, x86.CX
	var (
		args    LaneTiles
		corner  LaneTile
		offsets Tap
	)
	aim := func(r x86.Reg, grid, offset uintptr) {
		w.Move(r.Direct(), argument(grid))
		w.Add(r.Direct(), tile.At(int(offset)))
	}
	sums := l.Rows * l.Cols
	loadSlice(w, tile, tilesLeft, unsafe.Offsetof(args.Tiles))
	w.Repeat(tilesLeft.Direct(), func() {
		for i := range sums {
			w.Clear(x86.Vec(i))
		}
		aim(a, unsafe.Offsetof(args.A), unsafe.Offsetof(corner.A))
		aim(b, unsafe.Offsetof(args.B), unsafe.Offsetof(corner.B))
		loadSlice(w, tap, tapsLeft, unsafe.Offsetof(args.Taps))
		w.Repeat(tapsLeft.Direct(), func() {
			w.Move(at.Direct(), tap.At(int(unsafe.Offsetof(offsets.A))))
			w.Load(x86.Vec(sums), a.Indexed(at), w.Lanes())
			w.Move(at.Direct(), tap.At(int(unsafe.Offsetof(offsets.B))))
			w.Add(at.Direct(), b.Direct())
			for i := range sums {
				w.Do(mulAdd, x86.Vec(i), x86.Vec(sums), at.At(i/l.Cols*l.BRow+i%l.Cols*l.BCol))
			}
			w.Advance(tap.Direct(), int(unsafe.Sizeof(offsets)))
		})
		aim(at, unsafe.Offsetof(args.C), unsafe.Offsetof(corner.C))
		for i := range sums {
			place := at.At(i/l.Cols*l.CRow + i%l.Cols*l.CCol)
			if l.Adds {
				w.Do(x86.Add, x86.Vec(i), x86.Vec(i), place)
			}
			w.Store(place, x86.Vec(i), w.Lanes())
		}
		w.Advance(tile.Direct(), int(unsafe.Sizeof(corner)))
	})
}
