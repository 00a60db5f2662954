package cpu

import (
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
)

// multiplierBand is the bytes of the right factor that stay in the first cache while the left one's rows go by.
const multiplierBand = 16 << 10

// multiplier computes, on one thread, products of cached matrices whose strides are fixed and whose sizes are not.
type multiplier struct {
	set         *kernel.Set
	spec        kernel.Outer // with the largest tile
	band, depth int
	kernels     []*kernel.Product // by rows and columns
	scratch     int
}

// newMultiplier is for products of at most n columns over an inner length of at most k.
func newMultiplier(set *kernel.Set, strides kernel.Outer, n, k int) multiplier {
	const rows, cols = 48, 64 // every good tile divides these
	p := multiplier{set: set, spec: strides, band: n, depth: k}
	p.spec.Pass = 4
	p.spec.Rows, p.spec.Cols = set.TileFor(rows, min(n, cols), rows)
	if n >= k {
		p.band = roundUp(multiplierBand/(k*set.Size), p.spec.Cols)
	} else {
		p.depth = max(multiplierBand/(n*set.Size), cols)
	}
	p.kernels = make([]*kernel.Product, p.spec.Rows*p.spec.Cols)
	return p
}

func (p *multiplier) kernel(rows, cols int) **kernel.Product {
	return &p.kernels[(rows-1)*p.spec.Cols+cols-1]
}

// prepare makes the kernels for a result of m x n. Its rows are shared evenly among panels, so that none is short.
func (p *multiplier) prepare(m, n int) error {
	panels := ceilDiv(m, p.spec.Rows)
	for _, rows := range [...]int{m / panels, ceilDiv(m, panels)} {
		for _, cols := range [...]int{min(n, p.spec.Cols), (n-1)%p.spec.Cols + 1} {
			if *p.kernel(rows, cols) != nil {
				continue
			}
			spec := p.spec
			spec.Rows, spec.Cols = rows, cols
			made, err := p.set.Outer(spec)
			if err != nil {
				return err
			}
			*p.kernel(rows, cols), p.scratch = made, max(p.scratch, made.Scratch)
		}
	}
	return nil
}

// run sets c to a b, or adds that to it.
func (p *multiplier) run(t *kernel.Tiles, a, b, c unsafe.Pointer, m, n, k int, adds bool) {
	size, tile, panels := p.set.Size, p.spec.Cols, ceilDiv(m, p.spec.Rows)
	short, taller := m/panels, m%panels
	if t.BTile, t.Accumulate = tile*size, 0; adds {
		t.Accumulate = 1
	}
	for inner := 0; inner < k; inner, t.Accumulate = inner+p.depth, 1 {
		t.K = min(p.depth, k-inner)
		for col := 0; col < n; col += p.band {
			cols := min(p.band, n-col)
			whole, rest, right := cols/tile, cols%tile, unsafe.Add(b, inner*p.spec.BStep+col*size)
			for panel, row := 0, 0; panel < panels; panel++ {
				rows, result := short, unsafe.Add(c, row*p.spec.CRow+col*size)
				if panel < taller {
					rows++
				}
				if t.A = unsafe.Add(a, row*p.spec.ARow+inner*p.spec.AStep); whole > 0 {
					t.B, t.C, t.Count = right, result, whole
					(*p.kernel(rows, tile)).Run(t)
				}
				if rest > 0 {
					t.B, t.C, t.Count = unsafe.Add(right, whole*t.BTile), unsafe.Add(result, whole*t.BTile), 1
					(*p.kernel(rows, rest)).Run(t)
				}
				row += rows
			}
		}
	}
}
