package ir

import "slices"

// The sizes at which scores are worth computing again instead of storing.
const (
	leastPositions = 32  // of queries, and of keys
	mostFeatures   = 256 // of a query, a key or a value
)

// Scores stands for the Stack x Queries x Keys values of one attention, and of its derivatives. They
// follow pointwise from thin products, through an exponential, and only sums and maxima along
// the keys and further thin products read them. So any block of queries can be computed alone.
type Scores struct {
	Stack         Dim
	Queries, Keys int
}

// scoreSet is values that pointwise ops connect, while they are being judged.
type scoreSet struct {
	Scores
	merged                              *scoreSet
	exponential, reduced, weighs, unfit bool
}

func (s *scoreSet) root() *scoreSet {
	for s != nil && s.merged != nil {
		if s.merged.merged != nil {
			s.merged = s.merged.merged
		}
		s = s.merged
	}
	return s
}

func (s *scoreSet) accepted() bool {
	return s != nil && s.exponential && s.reduced && s.weighs && !s.unfit
}

func (s *scoreSet) thin(features Dim) bool {
	return features.Fixed() && int(features) <= min(mostFeatures, s.Keys, 2*s.Queries)
}

// Scores returns the attention that each node is a value of, or nil.
func (f *Func) Scores() Table[*Scores] {
	sets := f.scoreSets()
	for _, out := range f.outputs {
		if s := sets[out.ID]; s != nil {
			s.unfit = true
		}
	}
	for _, n := range f.nodes {
		for i, in := range n.In {
			if s := sets[in.ID]; s != nil && (n.Op == MatMul || s != sets[n.ID]) && !s.readBy(n, i, sets) {
				s.unfit = true
			}
		}
	}
	for _, n := range f.nodes { // a product serves one attention
		if n.Op != MatMul {
			continue
		}
		touched := slices.DeleteFunc(append(sets.Of(n.In[:2]), sets[n.ID]), func(s *scoreSet) bool { return !s.accepted() })
		for _, s := range touched {
			s.unfit = len(touched) > 1
		}
	}
	scores := NewTable[*Scores](f)
	for id, s := range sets {
		if s.accepted() {
			scores[id] = &s.Scores
		}
	}
	return scores
}

// scoreSets puts each product in one set with what follows from it pointwise.
func (f *Func) scoreSets() Table[*scoreSet] {
	sets := NewTable[*scoreSet](f)
	for _, n := range f.nodes {
		switch {
		case n.Op == MatMul:
			sets[n.ID] = newScoreSet(n)
		case n.Op.Pointwise() || n.Op == Reshape || n.Op == Stop:
			for _, in := range n.In {
				switch s, other := sets[n.ID], sets[in.ID].root(); {
				case s == nil:
					sets[n.ID] = other
				case other != nil && other != s:
					other.merged = s
					s.exponential, s.unfit = s.exponential || other.exponential, s.unfit || other.unfit || s.Scores != other.Scores
				}
			}
			if s := sets[n.ID]; s != nil && n.Op == Exp {
				s.exponential = true
			}
		}
	}
	for id, s := range sets {
		sets[id] = s.root()
	}
	return sets
}

func newScoreSet(product *Node) *scoreSet {
	queries, keys := product.Shape.Matrix(false)
	if !queries.Fixed() || !keys.Fixed() || min(queries, keys) < leastPositions {
		return &scoreSet{unfit: true}
	}
	s := &scoreSet{Scores: Scores{product.Shape[:len(product.Shape)-2].Size(), int(queries), int(keys)}}
	for pair := range slices.Chunk(product.In, 2) {
		_, features := pair[0].Shape.Matrix(product.Transposes().A)
		s.unfit = s.unfit || !s.thin(features)
	}
	return s
}

// readBy reports whether n can take its operand i, a value of the set, by blocks of queries.
func (s *scoreSet) readBy(n *Node, i int, sets Table[*scoreSet]) bool {
	shape := n.In[i].Shape
	if n.Op.Reduces() {
		last := len(shape) - 1
		for shape[last] == 1 {
			last--
		}
		s.reduced = true
		return shape[last] == Dim(s.Keys) && n.Shape.Equal(shape.With(last, 1))
	}
	if n.Op != MatMul {
		return false
	}
	for j, in := range n.In {
		if (sets[in.ID] == s) != (j%2 == i%2) {
			return false
		}
	}
	s.weighs = true
	queries, keys := shape.Matrix(false)
	_, features := n.Shape.Matrix(i%2 == 1)
	return queries == Dim(s.Queries) && keys == Dim(s.Keys) && s.thin(features)
}
