package cpu

import (
	"slices"
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
)

// A few columns past the last whole vector, the fringe, would cost an outer product as much as a vector
// of them. If both factors are contiguous in k, dot products take them while a panel of a is in cache.

// fringeVectors is the most whole vectors beside which a fringe is worth the calls.
const fringeVectors = 16

// chooseFringe returns the number of b's last rows that dot products take.
func (o *outerProduct) chooseFringe() int {
	n, last := o.b.length, o.b.parts[len(o.b.parts)-1].rows.count
	shallow := func(term part) bool { return term.k.count < 16*o.Lanes }
	if !o.Compiled() || !o.a.alongK || !o.b.alongK || o.far() || slices.ContainsFunc(o.b.parts, shallow) {
		return 0
	}
	if rest := n % o.Lanes; n > o.Lanes && n/o.Lanes <= fringeVectors && rest <= min(o.Lanes/2-1, kernel.DotCols, last) {
		return rest
	}
	return 0
}

// compileFringe makes the kernels for a panel of so many rows of a part of a.
func (o *outerProduct) compileFringe(p *part, rows int) {
	for _, height := range [...]int{min(rows, o.DotRows()), (rows-1)%o.DotRows() + 1} {
		k := p.k.count
		o.fringes.add(o.product, dotKey{height, o.fringe, k}, func() (*kernel.Product, error) {
			return o.Dot(kernel.Dot{Rows: height, Cols: o.fringe, ARow: k * o.Size, BRow: k * o.Size, CRow: o.pitch, Tail: k % o.Lanes})
		})
	}
}

// multiplyFringe takes some rows of a part of a over a slab. Their results start at c.
func (t *outerTask) multiplyFringe(p *part, rows, k span, c unsafe.Pointer) {
	tiles, first := &t.w.tiles, t.b.length-t.fringe
	tiles.B, tiles.Count = t.b.element(&t.b.parts[t.b.find(first, k.first)], t.batch, first, k.first), 1
	tiles.Ahead, tiles.AheadStep, tiles.AheadGap = uintptr(tiles.B), 0, 0
	for done := 0; done < rows.count; done += t.DotRows() {
		tiles.A, tiles.C = t.a.element(p, t.batch, rows.first+done, k.first), unsafe.Add(c, done*t.pitch)
		t.fringes.get(dotKey{min(t.DotRows(), rows.count-done), t.fringe, p.k.count}).Run(tiles)
	}
}
