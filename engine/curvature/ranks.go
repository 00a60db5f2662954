package curvature

import (
	"fmt"
	"hash/crc32"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/numeric/linear"
	"github.com/violin/violin/internal/sys/comm"
)

func (s Settings) ranks() *comm.Group { return (*backend.Handle)(s.Backend).Team().Group }

// batch returns the most rows of a batch. By default several ranks get as many batches each.
func (s Settings) batch(rows, usual int) int {
	ranks := s.ranks().Size()
	switch {
	case s.Batch > 0:
		return s.Batch
	case ranks == 1:
		return usual
	}
	each := (rows-1)/(ranks*usual) + 1
	return (rows-1)/(ranks*each) + 1
}

// agree returns an error unless all ranks have the same sum. Of the data it compares only the first batch.
func (s Settings) agree(sum linear.Sum) error {
	g := s.ranks()
	if g == nil {
		return nil
	}
	checksum := func(arrays [][]byte) string {
		total := crc32.NewIEEE()
		for _, data := range arrays {
			total.Write(data)
		}
		return fmt.Sprintf("the checksum %08x", total.Sum32())
	}
	if err := g.Same("the model", fmt.Sprintf("the formula %08x and weights with %s", sum.Term.Digest(), checksum(sum.Fixed))); err != nil || sum.Read == nil {
		return err
	}
	first, err := sum.Read(0)
	if err = g.Agree(err); err != nil {
		return err
	}
	return g.Same("the data", fmt.Sprintf("%d batches, the first with %s", sum.Batches, checksum(first)))
}
