package comm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/violin/violin/internal/sys/raw"
)

// Any reports whether the flag is set on some rank. It allocates nothing.
func (g *Group) Any(flag bool) (bool, error) {
	if g.Size() == 1 {
		return flag, nil
	}
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.flag[0] = 0; flag {
		g.flag[0] = 1
	}
	err := g.merge(g.flag)
	return err == nil && g.flag[0] != 0, err
}

// Gather returns the text of each rank.
func (g *Group) Gather(text string) (texts []string, err error) {
	lengths := make([]float64, g.Size())
	lengths[g.Rank()] = float64(len(text))
	if err := g.Merge(raw.Bytes(lengths)); err != nil {
		return nil, err
	}
	starts := []int{0}
	for i, length := range lengths {
		starts = append(starts, starts[i]+int(length))
	}
	all := make([]byte, starts[g.Size()])
	copy(all[starts[g.Rank()]:], text)
	err = g.Merge(all)
	for i := range lengths {
		texts = append(texts, string(all[starts[i]:starts[i+1]]))
	}
	return texts, err
}

// Agree returns an error on every rank if any has one: its own, or else that of the first rank.
func (g *Group) Agree(own error) error {
	if failed, err := g.Any(own != nil); !failed || g.Size() == 1 {
		return cmp.Or(own, err)
	}
	text := ""
	if own != nil {
		text = fmt.Sprintf("rank %d: %v", g.rank, own)
	}
	texts, err := g.Gather(text)
	if err = cmp.Or(own, err); err != nil {
		return err
	}
	return fmt.Errorf("%s", cmp.Or(texts...))
}

// Same returns an error unless all ranks give the same text for something.
func (g *Group) Same(what, text string) error {
	const longest = 200
	if g.Size() == 1 {
		return nil
	}
	if len(text) > longest {
		text = fmt.Sprintf("the digest %.8x", sha256.Sum256([]byte(text)))
	}
	texts, err := g.Gather(text)
	if other := slices.IndexFunc(texts, func(t string) bool { return t != texts[0] }); err == nil && other >= 0 {
		return fmt.Errorf("the ranks disagree about %s: rank 0 has %s, and rank %d has %s", what, texts[0], other, texts[other])
	}
	return err
}

// Cancelled is ctx.Err, on all ranks at the same call: a signal reaches each at its own time.
func (g *Group) Cancelled(ctx context.Context) error {
	cancelled, err := g.Any(ctx.Err() != nil)
	if cancelled {
		return cmp.Or(ctx.Err(), context.Canceled)
	}
	return err
}
