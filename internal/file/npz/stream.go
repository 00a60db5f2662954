package npz

import (
	"fmt"
	"io"
	"slices"

	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/internal/sys/raw"
)

// Stream reads an array of numbers a few rows at a time, and is quickest in order.
type Stream struct {
	archive *Archive
	name    string
	header  header
	source  io.ReadCloser
	next    int   // the row that source is at
	whole   Array // in Fortran's order no row is in one piece, so all are read at once
}

// Stream opens an array, and reads only its header.
func (a *Archive) Stream(name string) (*Stream, error) {
	h, source, err := a.open(name)
	if err != nil {
		return nil, fmt.Errorf("array %q: %w", name, err)
	}
	s := &Stream{archive: a, name: name, header: h, source: source}
	if h.isText() {
		s.Close()
		return nil, fmt.Errorf("array %q holds text, not plain real numbers; convert it with astype(float)", name)
	}
	return s, nil
}

// Shape returns that of the whole array.
func (s *Stream) Shape() []int { return slices.Clone(s.header.shape) }

// Close releases the reader. The archive's file stays open.
func (s *Stream) Close() { _ = s.source.Close() }

// All returns the whole array, as [Archive.Read] does.
func (s *Stream) All() (Array, error) {
	if len(s.header.shape) == 0 || s.header.fortran {
		return s.read(0, 1, s.header)
	}
	return s.Rows(0, s.header.shape[0])
}

// Rows returns count rows from start on. The checksum is compared with the last row.
func (s *Stream) Rows(start, count int) (_ Array, err error) {
	part := s.header
	if len(part.shape) == 0 || start < 0 || count < 0 || count > part.shape[0]-start {
		return Array{}, fmt.Errorf("array %q of shape %v has no %d rows from row %d on", s.name, part.shape, count, start)
	}
	if part.shape = slices.Concat([]int{count}, part.shape[1:]); !part.fortran {
		return s.read(start, count, part)
	}
	if s.whole.Data == nil {
		if s.whole, err = s.All(); err != nil {
			return Array{}, err
		}
	}
	size := len(s.whole.Data) / max(s.header.shape[0], 1)
	return Array{DType: s.whole.DType, Shape: part.shape, Data: s.whole.Data[start*size:][:count*size]}, nil
}

// read returns a part of the array, which begins after start rows and spans count.
func (s *Stream) read(start, count int, part header) (_ Array, err error) {
	if err := hostmem.Reserve(hostmem.Bytes(part.count() * float64(part.dtype().Size()))); err != nil {
		return Array{}, err
	}
	if start < s.next {
		_, source, err := s.archive.open(s.name)
		if err != nil {
			return Array{}, fmt.Errorf("array %q: %w", s.name, err)
		}
		s.Close()
		s.source, s.next = source, 0
	}
	array := Array{DType: part.dtype(), Shape: part.shape, Data: raw.NewBytes(int(part.count()) * part.dtype().Size())}
	_, err = io.CopyN(io.Discard, s.source, int64(start-s.next)*int64(part.count())/int64(max(count, 1))*int64(part.size))
	if s.next = start + count; err == nil && array.DType == raw.Float32 {
		err = readElements(s.source, part, raw.Floats[float32](array.Data))
	} else if err == nil {
		err = readElements(s.source, part, raw.Floats[float64](array.Data))
	}
	if err == nil && (part.count() == s.header.count() || s.next == s.header.shape[0]) {
		_, err = io.Copy(io.Discard, s.source)
	}
	if err != nil {
		return Array{}, fmt.Errorf("array %q is truncated or damaged (%w)", s.name, err)
	}
	return array, nil
}
