package cpu

import (
	"cmp"
	"math"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/plan"
)

const (
	outerDepth  = 256       // values of k in a slab, unless b is narrow
	narrowDepth = 2048      // the most, if it is
	streamDepth = 32        // the same, when b is read in place from far away
	vectorDepth = 128       // the same, in a stack of products with a vector
	streamRows  = 24        // the most rows of a for which it is
	outerBand   = 128 << 10 // bytes of b that stay in the second cache of an AVX2 core; twice that with AVX-512
	outerBlock  = 2 << 20   // bytes of packed b that a worker keeps
	chainDepth  = 256       // values of k in a slab, at most, if k is long
	chainSlabs  = 128       // slabs that one part then adds up
	partsBytes  = 2 << 20   // of all the parts of a weight's gradient
	keptA       = 1 << 20   // bytes of packed a that a worker keeps
	stripRows   = 96
	cellRows    = 48        // the most rows that an epilogue takes at a time
	leastCell   = 2 << 10   // elements that are worth its call
	leastCells  = 64        // into which the rows are cut for it, if there are enough
	shortRow    = 512       // bytes
	nearby      = 32 << 10  // bytes that can be read in any order at no cost
	cached      = 1 << 20   // bytes of a factor that stays in the second cache
	prefetched  = 256 << 10 // bytes of a weight above which its update has to fetch it and its moments from afar
)

// outerProduct computes any product as sums of outer products. Its kernel broadcasts
// a panel of rows of one factor, a, over a band of the other, b. A task takes a strip
// of panels and a block of bands, through k a slab at a time.
//
// A worker keeps its packed block of b from task to task. If the right factor is too narrow for
// vectors, or is large and would have to be transposed, the two change roles, and the result is transposed.
type outerProduct struct {
	*product
	a, b         *factor
	swapped      bool
	streamed     bool // b is large, and read in place because few rows use it
	packA, packB bool
	pairs        *kernel.Set // what packs b, if the kernel takes two values of k at a time
	keepsB       bool        // a worker has room for all slabs of its block
	keepsA       bool        // and for all of a, which its later blocks then need not pack
	fetches      bool        // the kernel prefetches what will be packed
	later        []int       // the buffers that the update or the epilogue reads, if they are worth prefetching
	then         sweeper

	panel, tile     int // the rows and the columns of the kernel's tile
	fringe          int // the last columns, which dot products take
	fringes         kernels[dotKey]
	group           int // the rows that are updated together
	band, block     int
	blocks          int
	panels          int // in the tallest strip
	slabs           []span
	depth           int // the deepest slab
	aPack, bPack    packer
	pitch           int // between the rows of a result that waits in a workspace
	pass, aheadRows int
	kernels         kernels[outerKey]
	round           uint64 // counts runs, so that no stale packing is reused
}

type outerKey struct {
	rows, cols, stride int // stride is that of a, where it is not the element's size
}

func (o *outerProduct) bind(int) {
	o.a, o.b = &o.left, &o.right
	if o.swapped = o.Compiled() && o.swaps(); o.swapped {
		o.a, o.b = o.b, o.a
	}
	m, n := o.a.length, o.b.length
	small := o.k*n*o.Size <= nearby
	o.streamed = !o.b.alongK && !small && m <= streamRows && !o.far()
	o.packB = o.b.alongK || !o.streamed && (o.terms() > 1 || !small)
	o.packA = !o.a.alongK && !o.streamed && (o.terms() > 1 || o.far() || m*o.k*o.Size > nearby && n > 4*o.Lanes)
	o.fringe = o.chooseFringe()
	o.panel, o.tile = o.TileFor(o.a.parts[0].rows.count, n-o.fringe, o.tallest())
	if o.pairs = o.pairsFor(n); o.pairs != nil {
		o.panel, _ = o.TileFor(o.a.parts[0].rows.count, 2*n, min(o.tallest(), kernel.PairedRows))
	}

	budget := outerBand * max(o.Lanes*o.Size/32, 1)
	o.chooseSlabs(budget)
	switch most := min(budget/(o.depth*o.Size), 1024); {
	case o.streamed:
		o.band = evenly(n, outerBand/(streamDepth*o.Size), o.tile)
	case n <= most+most/4: // a second band would read all of a again
		o.band = n
	default:
		o.band = evenly(n, most, o.tile)
	}
	o.divide()
	o.reserve()
	o.compile()
}

// chooseSlabs cuts k into parts and slabs, for so many bytes of b in the second cache.
func (o *outerProduct) chooseSlabs(budget int) {
	m, n := o.a.length, o.b.length
	depth := min(max(budget/(n*o.Size), outerDepth), narrowDepth)
	if o.streamed {
		depth = max(streamDepth, nearby/2/(n*o.Size))
	} else if o.k <= depth*3/2 {
		depth = o.k
	}
	if o.batch > 1 && min(m, n) == 1 { // such a product stands for a sum, and a long chain would lose its digits
		depth = min(depth, vectorDepth)
	}
	if o.parts = o.split(depth); o.long() {
		depth = min(depth, chainDepth)
		if slabs := ceilDiv(o.k, depth); slabs > o.parts*chainSlabs {
			o.parts = roundUp(ceilDiv(slabs, chainSlabs), 2)
		}
	}
	if o.parts > 1 {
		depth = ceilDiv(o.k, roundUp(ceilDiv(o.k, depth), o.parts))
		o.Then = nil
		// Each part reads its rows once, and rows this short are as good as packed.
		if o.TransA && !o.TransB && !o.streamed && max(m, n, 2*min(m, n))*o.Size <= shortRow {
			o.packA, o.packB = false, false
		}
	}
	o.slice(depth, o.packA && o.packB)
	if o.parts = min(o.parts, len(o.slabs)); o.parts == 1 && !o.Stored {
		o.Then = o.Product.Then
	}
}

// swaps reports whether the left factor is the better one to read in vectors.
func (o *outerProduct) swaps() bool {
	if o.TransA && !o.TransB {
		narrow := o.n <= o.Lanes || o.n <= streamRows && o.m*o.k*o.Size > cached
		return narrow && len(o.Blocks) == 1 && o.m > o.n && o.k > o.Lanes && !o.far()
	}
	return o.TransB && !o.TransA && o.Then == nil && o.m*(o.k+o.n) < o.n*o.k
}

// split returns the number of parts to cut k into: an even one, so that two cores get equal shares.
func (o *outerProduct) split(depth int) int {
	if o.deep(depth) && depth >= outerDepth {
		return roundUp(ceilDiv(o.k, depth), 2)
	}
	for parts := 16; parts > 2 && o.m*o.n*o.Size <= 2*nearby; parts /= 2 {
		if share := o.k / parts; share >= outerDepth && o.deep(share) {
			return parts
		}
	}
	// A weight's gradient over many rows packs both factors. In parts, each core packs only its own rows of them.
	if o.batch == 1 && o.TransA && !o.TransB && o.k >= 2*max(o.m, o.n) {
		if parts := min(o.k/outerDepth, partsBytes/(o.m*o.n*o.Size), kernel.GroupRows) &^ 1; parts > 2 {
			return parts
		}
	}
	return 1
}

// tallest returns the most rows that a panel may have.
func (o *outerProduct) tallest() int {
	switch row, _ := o.a.strides(&o.a.parts[0]); {
	case o.far():
		return 1
	case o.a.alongK && row%1024 == 0: // such rows share the few ways of a set of the first cache
		return 6
	}
	return o.a.length
}

// slice cuts k into slabs, which may span terms if merge is set.
func (o *outerProduct) slice(limit int, merge bool) {
	o.slabs, o.depth = o.slabs[:0], 0
	for _, term := range o.right.parts {
		k := term.k
		if merge {
			k = span{0, o.k}
		}
		depth := evenly(k.count, limit, 16)
		for i := range ceilDiv(k.count, depth) {
			o.slabs = append(o.slabs, k.piece(i, depth))
		}
		if o.depth = max(o.depth, depth); merge {
			return
		}
	}
}

// divide makes the tasks. Workers share out the longer side, as each packs all of the other.
func (o *outerProduct) divide() {
	m, n := o.a.length, o.b.length
	o.chooseWorkers(o.threads)
	wanted := ceilDiv(min(8*len(o.workers), max(1, o.batch*m*n*o.k/productTask)), o.batch*o.parts)
	if len(o.workers) == 1 {
		wanted = 1
	}
	least := ceilDiv(len(o.workers), o.batch*o.parts)
	wanted = max(wanted, least)
	fit := outerBlock / (o.taskSlabs() * o.depth * o.Size)
	o.keepsB = o.packB && fit >= o.band
	rows := stripRows
	repacks := o.packB && !o.keepsB // for each strip, so they had better be few
	if repacks {
		rows, wanted = 4*rows, least
	} else if o.packB && m <= 2*rows && n > m && n >= wanted*o.band { // the bands are tasks enough
		rows *= 2
	}
	o.chooseBlocks(ceilDiv(wanted, ceilDiv(m, rows)), least, fit, repacks)
	o.blocks = ceilDiv(n, o.block)
	unit := o.panel
	if o.runsCells() {
		height := min(cellRows, max(o.batch*m/leastCells, leastCell/n))
		if !o.after.reducesDown() {
			height = min(height, m*o.blocks/least)
		}
		unit *= max(1, height/o.panel)
		o.grid = cells{rows: unit, cols: o.band}
	}
	if o.packA || o.swapped { // whole lines of the source, or of the result
		for unit*o.Size%line != 0 && 2*unit <= min(rows, m/wanted) {
			unit *= 2
		}
	}
	if !o.streamed && !o.turns() {
		rows = min(rows, max(m*o.blocks/wanted, unit))
	}
	if wanted == 1 || repacks || rows >= m {
		rows = roundUp(rows, unit)
	}
	if o.cut(o.a, rows, unit); len(o.strips) == 1 { // each slab can then take the place of the last, in cache
		o.keepsB = false
	}
	if o.chooseWorkers(o.tasks()); o.grid.rows > 0 {
		o.grid.workers = len(o.workers)
	}
}

// chooseBlocks cuts the columns, of which a worker can keep so many packed. It aims at wanted pieces, and at least tasks in all.
func (o *outerProduct) chooseBlocks(wanted, least, fit int, repacks bool) {
	m, n := o.a.length, o.b.length
	narrowest := 2 * o.tile
	if ceilDiv(n, narrowest)*ceilDiv(m, cellRows) < least {
		narrowest = o.tile
	}
	// Up to twice as wide as it is tall, an update is faster by whole rows, if a worker can keep all of b.
	byRows := o.Then != nil && o.keepsB && n <= min(fit, 2*m)
	if o.block = o.band; n > m && !byRows || o.streamed {
		across := max(wanted, 2*len(o.workers)-2)
		if o.streamed || repacks { // memory gives long pieces of a row faster than short ones
			across = roundUp(ceilDiv(n, o.band), least)
		}
		o.band = evenly(n, min(o.band, max(ceilDiv(n, across), narrowest)), o.tile)
		o.block = o.band
	} else if o.keepsB {
		// Each worker packs its block, so among many a share is best about as wide as it is tall.
		width := ceilDiv(n, max(1, int(math.Sqrt(float64(least*n)/float64(m)))))
		if width < o.band && !o.after.reducesAlong() {
			o.band = evenly(n, max(width, narrowest), o.tile)
		}
		o.block = evenly(n, min(fit, width), o.band)
	}
}

// runsCells reports whether the tasks run the epilogue. A small result is still in cache afterwards.
func (o *outerProduct) runsCells() bool {
	if !o.after.divisible() || o.swapped || o.parts > 1 || o.batch*o.m*o.n*o.Size <= nearby {
		return false
	}
	// The band of a wide product depends on the number of workers, which a sum along the rows must not.
	return o.n <= o.m && !o.streamed || !o.after.reducesAlong()
}

func (o *outerProduct) tasks() int { return o.batch * o.parts * o.blocks * len(o.strips) }

func (o *outerProduct) taskSlabs() int { return ceilDiv(len(o.slabs), o.parts) }

// waits reports whether the kernel's results go to the workspace first.
func (o *outerProduct) waits() bool { return o.swapped || o.Then != nil }

// turns reports whether the results are transposed before the update, which then needs one strip for all of a.
func (o *outerProduct) turns() bool { return o.swapped && o.Then != nil }

// reuses reports whether the waiting results need room for only one group of rows.
func (o *outerProduct) reuses() bool { return o.Then != nil && !o.swapped && len(o.slabs) == 1 }

func (o *outerProduct) reserve() {
	tallest := 0
	for _, s := range o.strips {
		tallest = max(tallest, s.count)
	}
	o.aPack, o.bPack = o.a.newPacker(o.Set, o.panel, o.depth), o.b.newPacker(cmp.Or(o.pairs, o.Set), o.tile, o.depth)
	o.panels = ceilDiv(tallest, o.panel)
	o.keepsA = o.packA && o.blocks > 1 && len(o.strips) <= 64 && len(o.strips)*o.taskSlabs()*o.panels*o.aPack.pitch <= keptA
	waiting, width := tallest, o.block
	if o.group = o.panel; o.m*o.n*o.Size <= prefetched {
		o.group *= max(1, nearby/2/(o.panel*o.band*o.Size))
	}
	if o.grid.rows > 0 {
		o.group = o.grid.rows
	}
	if o.reuses() {
		waiting, width = o.group, o.band
	}
	if o.pitch = o.n * o.Size; o.waits() {
		o.pitch = (ceilDiv(roundUp(width, o.tile)*o.Size, line) | 1) * line
	}
	for _, w := range o.workers {
		if o.packA {
			w.packedA.reserve(o.stripAt(len(o.strips)-1, o.taskSlabs()-1) + o.panels*o.aPack.pitch)
		}
		if o.packB {
			w.packedB.reserve(o.packedAt(o.taskSlabs()-1, 0) + ceilDiv(o.block, o.tile)*o.bPack.pitch)
		}
		if o.waits() {
			w.produced.reserve(waiting * o.pitch)
		}
		if o.turns() {
			w.turned.reserve(o.block * o.n * o.Size)
		}
	}
	if o.later = o.later[:0]; o.Then != nil {
		o.then.shape(o.m, o.n, kernel.Cached)
		o.then.reserveFor(o.workers)
	}
	if o.m*o.n*o.Size > prefetched && o.batch == 1 && (o.reuses() || o.grid.rows > 0) {
		for _, load := range o.Product.Then.Loads {
			if load.Access == plan.Each && (!o.Stored || load.Buffer != o.Blocks[0].Out) && len(o.later) < len(kernel.Tiles{}.Later) {
				o.later = append(o.later, load.Buffer)
			}
		}
	}
}

// packedAt returns where a worker keeps a slab of b, from a column of its block on.
func (o *outerProduct) packedAt(slab, col int) int {
	if !o.keepsB {
		return 0
	}
	return (slab*ceilDiv(o.block, o.tile) + col/o.tile) * o.bPack.pitch
}

// stripAt returns where a worker keeps a slab of a strip of a.
func (o *outerProduct) stripAt(strip, slab int) int {
	if !o.keepsA {
		return 0
	}
	return (strip*o.taskSlabs() + slab) * o.panels * o.aPack.pitch
}

// strideOf returns the stride of a part of a that is read in place.
func (o *outerProduct) strideOf(p *part) int {
	if row, step := o.a.strides(p); !o.packA {
		return max(row, step)
	}
	return 0
}

func (o *outerProduct) compile() {
	n := o.b.length - o.fringe
	tiles := max(1, o.band/o.tile)
	switch o.pass, o.aheadRows, o.fetches = 4, 0, false; {
	case o.streamed:
		o.aheadRows = ceilDiv(o.pass, ceilDiv(o.a.length, o.panel))
	case !o.packA && o.a.alongK && o.a.length*o.k*o.Size > nearby && !o.far():
		o.pass, o.aheadRows = line/o.Size/2, ceilDiv(o.panel, tiles)
		if tiles == 1 { // a line of each row in a pass, where that is a vector
			o.pass = max(o.pass, o.Lanes)
		}
	case o.packA && o.Compiled() && o.batch*(o.m+o.n)*o.k*o.Size > cached:
		o.aheadRows, o.fetches = 1, true
	}
	o.kernels.reset()
	o.fringes.reset()
	for i := range o.a.parts {
		p := &o.a.parts[i]
		for _, rows := range [...]int{min(p.rows.count, o.panel), (p.rows.count-1)%o.panel + 1} {
			for _, cols := range [...]int{min(n, o.tile), (n-1)%o.tile + 1} {
				o.compileTile(p, outerKey{rows, cols, o.strideOf(p)})
			}
			if o.fringe > 0 {
				o.compileFringe(p, rows)
			}
		}
	}
}

func (o *outerProduct) compileTile(p *part, key outerKey) {
	o.kernels.add(o.product, key, func() (*kernel.Product, error) {
		spec := kernel.Outer{Rows: key.rows, Cols: key.cols, ARow: o.Size, AStep: o.panel * o.Size, BStep: o.tile * o.Size, CRow: o.pitch, Pass: o.pass, Paired: o.pairs != nil, Padded: o.packB}
		if !o.packA {
			spec.ARow, spec.AStep = o.a.strides(p)
		}
		if !o.packB {
			spec.BStep = o.b.length * o.Size
		} else if o.waits() && o.Compiled() { // both have room for whole vectors
			spec.Cols = roundUp(spec.Cols, o.Lanes)
		}
		if spec.AheadLines, spec.AheadRows, spec.AheadRow = 1, o.aheadRows, spec.ARow; o.streamed {
			spec.AheadLines, spec.AheadRow = ceilDiv(o.tile*o.Size, line), spec.BStep
		}
		if key.cols == o.tile {
			spec.Later = len(o.later)
		}
		return o.Outer(spec)
	})
}

func (o *outerProduct) run() {
	o.round++
	team.run(o, o.tasks(), len(o.workers))
}
