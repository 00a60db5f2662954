package kernel

import (
	"math"
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/simd"
	"github.com/violin/violin/internal/backend/cpu/x86"
)

// ArgMaxArgs is the arguments of an ArgMax. In each of some planes it compares, element by element,
// rows that start at the given offsets. The winner is the first NaN, or else the first maximum.
type ArgMaxArgs struct {
	To, From unsafe.Pointer
	Planes   Axis
	Window   []int
	// Each result is its element of Base plus the winner's element of Numbers, or plus
	// its element of Otherwise if the whole window is minus infinity.
	Base, Numbers, Otherwise unsafe.Pointer
	// Values, unless it is 0, is how far from each result to store the winner itself.
	Values int

	vectors int
}

// ArgMax is the kernel of a max-pool. Only the compiled levels have it.
type ArgMax struct {
	routine *simd.Routine
	vectors int
}

var argMaxes cache[int]

// ArgMax returns the kernel for rows of so many elements.
func (s *Set) ArgMax(count int) (ArgMax, error) {
	tail := count % s.Lanes
	routine, err := argMaxes.get(s.target, tail, func(w *simd.Writer) { writeArgMax(w, tail) })
	return ArgMax{routine, count / s.Lanes}, err
}

// Run finds the greatest of each window, which must not be empty.
func (k ArgMax) Run(c *ArgMaxArgs) {
	c.vectors = k.vectors
	k.routine.Run(unsafe.Pointer(c), nil)
}

func writeArgMax(w *simd.Writer, tail int) {
	const at, offset, left, number, planes, row = x86.DX, x86.R10, x86.BX, x86.R11, x86.R12, x86.R13
	const best, winner, value, candidate x86.Vec = 0, 1, 2, 3
	var args ArgMaxArgs
	load := func(v x86.Vec, field uintptr, count int) {
		w.Move(row.Direct(), argument(field))
		w.Load(v, row.Indexed(at), count)
	}
	vector := func(count int) {
		w.Do(x86.Load, best, 0, w.Splat(math.Inf(-1)))
		load(winner, unsafe.Offsetof(args.Otherwise), count)
		loadSlice(w, offset, left, unsafe.Offsetof(args.Window))
		w.Move(number.Direct(), argument(unsafe.Offsetof(args.Numbers)))
		w.RepeatOnceOrMore(left.Direct(), func() {
			w.Move(row.Direct(), from.Direct())
			w.Add(row.Direct(), offset.At(0))
			w.Load(value, row.Indexed(at), count)
			w.Do(x86.Broadcast, candidate, 0, number.At(0))
			keepGreater(w, [2]x86.Vec{best, winner}, [2]x86.Vec{value, candidate})
			w.Advance(offset.Direct(), int(unsafe.Sizeof(args.Window[0])))
			w.Advance(number.Direct(), w.Size)
		})
		load(value, unsafe.Offsetof(args.Base), count)
		w.Do(x86.Add, winner, winner, value.Direct())
		w.Store(to.Indexed(at), winner, count)
		skip := w.NewLabel()
		w.Move(row.Direct(), argument(unsafe.Offsetof(args.Values)))
		w.Compare(row.Direct(), 0)
		w.JumpIf(x86.Zero, skip)
		w.Add(row.Direct(), to.Direct())
		w.Store(row.Indexed(at), best, count)
		w.Place(skip)
		w.Advance(at.Direct(), w.Bytes)
	}
	axis := unsafe.Offsetof(args.Planes)
	w.Move(to.Direct(), argument(unsafe.Offsetof(args.To)))
	w.Move(from.Direct(), argument(unsafe.Offsetof(args.From)))
	w.Move(planes.Direct(), argument(axis+unsafe.Offsetof(args.Planes.Count)))
	w.Repeat(planes.Direct(), func() {
		w.Set(at.Direct(), 0)
		if repeat(w, unsafe.Offsetof(args.vectors), func() { vector(w.Lanes()) }); tail > 0 {
			vector(tail)
		}
		w.Add(to.Direct(), argument(axis+unsafe.Offsetof(args.Planes.To)))
		w.Add(from.Direct(), argument(axis+unsafe.Offsetof(args.Planes.From)))
	})
}

// keepGreater replaces a value and its number, unless it is NaN, by a candidate that is greater or is NaN.
func keepGreater(w *simd.Writer, held, candidate [2]x86.Vec) {
	const ordered, notLessOrEqual = 0x07, 0x16
	const open, wins x86.Vec = 4, 5 // with AVX-512, these name mask registers
	w.DoWith(x86.Compare, open, held[0], held[0].Direct(), ordered)
	test := x86.Instr{Op: x86.Compare, Size: w.Size, Bytes: w.Bytes, To: wins, X: candidate[0], Y: held[0].Direct(), Imm: notLessOrEqual}
	if w.EVEX {
		test.Mask = uint8(open)
	}
	if w.Vector(test); !w.EVEX {
		w.Do(x86.And, wins, wins, open.Direct())
	}
	for i, v := range held {
		if w.EVEX {
			w.Vector(x86.Instr{Op: x86.BlendMasked, Size: w.Size, Bytes: w.Bytes, To: v, X: v, Y: candidate[i].Direct(), Mask: uint8(wins)})
		} else {
			w.DoWith(x86.Blend, v, v, candidate[i].Direct(), uint8(wins)<<4)
		}
	}
}
