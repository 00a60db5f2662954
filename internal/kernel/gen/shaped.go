package main

// This file holds the chain ops that see a tile as rows and columns.

func (p interpreter) splat() {
	to, x := p.target(), p.broadcast(at(p.source(0), 0))
	for i := range 4 {
		p.store(x, at(to, i*p.bytes), nil)
	}
}

// eachRow calls body with a pointer that it may move, at the start of each row.
func (p interpreter) eachRow(start integer, rows, cols op, body func(row, count integer)) {
	p.while(p.fetch(rows), 1, func() {
		row, count := p.fetch(start), p.fetch(cols)
		p.LEAQ(at(start, 0).Idx(count, uint8(p.size)), start)
		body(row, count)
	})
}

func (p interpreter) spreadRows() {
	from := p.source(0)
	p.eachRow(p.target(), p.rows(), p.cols(), func(to, count integer) {
		x := p.broadcast(at(from, 0))
		p.sweep(count, 4, func(i int, m mask) { p.store(x, at(to, i*p.bytes), m) }, p.stepping(to))
		p.ADDQ(imm(p.size), from)
	})
}

func (p interpreter) spreadCols() {
	first := p.source(0)
	p.eachRow(p.target(), p.rows(), p.cols(), func(to, count integer) {
		from := p.fetch(first)
		p.sweep(count, 4, func(i int, m mask) {
			p.store(p.load(at(from, i*p.bytes), m), at(to, i*p.bytes), m)
		}, p.stepping(to, from))
	})
}

type reduction struct {
	identity float64
	combine  func(x, y vector) vector
}

func (p interpreter) reduceRows(r reduction, rows, cols op) {
	to := p.target()
	p.eachRow(p.source(0), rows, cols, func(from, count integer) {
		var parts [4]vector
		for i := range parts {
			parts[i] = p.constant(r.identity)
		}
		p.sweep(count, len(parts), func(i int, m mask) {
			x := p.load(at(from, i*p.bytes), m)
			if m != nil && r.identity != 0 {
				x = p.choose(m, x, p.constant(r.identity))
			}
			p.VMOVAPS(r.combine(parts[i], x), parts[i])
		}, p.stepping(from))
		p.foldInto(at(to, 0), r.combine(r.combine(parts[0], parts[1]), r.combine(parts[2], parts[3])), r.combine)
		p.ADDQ(imm(p.size), to)
	})
}

// reduceCols goes down each vector of columns, with the running value in a register.
func (p interpreter) reduceCols(r reduction) {
	to, top, cols := p.target(), p.source(0), p.fetch(p.cols())
	p.sweep(p.fetch(cols), 1, func(_ int, m mask) {
		total, from := p.load(at(to, 0), m), p.fetch(top)
		p.while(p.fetch(p.rows()), 1, func() {
			p.VMOVAPS(r.combine(total, p.load(at(from, 0), m)), total)
			p.LEAQ(at(from, 0).Idx(cols, uint8(p.size)), from)
		})
		p.store(total, at(to, 0), m)
	}, p.stepping(to, top))
}

func (p interpreter) excess() {
	from, level := p.source(0), p.broadcast(at(p.source(1), 0))
	zero, one, sums := p.zero(), p.constant(1), p.accumulators(2, 2)
	p.sweep(p.fetch(p.elements), 2, func(i int, m mask) {
		over := p.apply("VMAXP*", p.sub(p.abs(p.load(at(from, i*p.bytes), m)), level), zero)
		p.emit("VADDP*", over, sums[0][i], sums[0][i])
		p.emit("VADDP*", p.choose(p.compare(less, zero, over), one, zero), sums[1][i], sums[1][i])
	}, p.stepping(from))
	to := p.target()
	for i, parts := range sums {
		p.foldInto(at(to, i*p.size), p.add(parts[0], parts[1]), p.add)
	}
}
