package plan

import "slices"

// Inside returns the Then of one of the plan's products in the form that takes the product's elements as Produced,
// for a device that then never stores them. It is nil if there is no such form.
func (p *Plan) Inside(product *Product) *Fused {
	if !product.Stored {
		return product.Then
	}
	if product.Batch != 1 {
		return nil
	}
	f, out := *product.Then, product.Blocks[0].Out
	f.Loads = slices.Clone(f.Loads)
	value := slices.IndexFunc(f.Loads, func(l Load) bool { return l.Access == Each && l.Buffer == out })
	f.Loads[value] = Load{Access: Produced}
	if !slices.ContainsFunc(f.Stores, func(s Store) bool { return s.Buffer == out }) && p.readAfter(product, out) {
		f.Stores = append(slices.Clip(f.Stores), Store{Access: Each, Buffer: out, Value: value})
	}
	return &f
}

// readAfter reports whether what a step leaves in a buffer may be read.
func (p *Plan) readAfter(step Step, buffer int) bool {
	for _, later := range p.Steps[slices.Index(p.Steps, step)+1:] {
		var uses []use
		later.each(func(b *int, how use) {
			if *b == buffer {
				uses = append(uses, how)
			}
		})
		// A step lists what it reads first, but a loop also reads the carries that it writes.
		if _, loop := later.(*Loop); uses != nil {
			return uses[0] < writes || loop
		}
	}
	return buffer < p.Arguments()
}
