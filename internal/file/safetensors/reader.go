package safetensors

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/violin/violin/internal/sys/comm"
	"github.com/violin/violin/internal/sys/hostmem"
)

// Reader is a file whose header has been checked. Its Tensors have no Values.
type Reader struct {
	File
	file   *os.File
	stored map[string]*io.SectionReader
}

// Open reads only the header of a file. Its errors name the path, and match
// fs.ErrNotExist if it is missing.
func Open(path string) (*Reader, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	r, err := newReader(file, info.Size())
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), file.Close())
	}
	r.file = file
	return r, nil
}

// OpenTogether is Open on every rank of a group. It is an error unless they all find the same header, or all find no file.
func OpenTogether(path string, g *comm.Group) (*Reader, error) {
	r, err := Open(path)
	found := "none that it can open"
	if err == nil && g != nil {
		found = fmt.Sprintf("one with the digest %.8x", sha256.Sum256(fmt.Append(nil, r.File)))
	}
	if unlike := g.Same("the file "+path+", which must be on a disk that they share", found); unlike != nil {
		if err == nil {
			_ = r.Close() // it was only read
		}
		return nil, unlike
	}
	return r, err
}

func newReader(source io.ReaderAt, size int64) (*Reader, error) {
	text, err := readHeader(source, size)
	if err != nil {
		return nil, err
	}
	metadata, entries, err := parseHeader(text)
	if err != nil {
		return nil, fmt.Errorf("the header is damaged: %w", err)
	}
	r := &Reader{File: File{Metadata: metadata, Tensors: map[string]Tensor{}}, stored: map[string]*io.SectionReader{}}
	start := 8 + int64(len(text))
	for _, e := range entries {
		if r.Tensors[e.name], err = e.describe(uint64(size - start)); err != nil {
			return nil, fmt.Errorf("tensor %q %w", e.name, err)
		}
		r.stored[e.name] = io.NewSectionReader(source, start+int64(e.Offsets[0]), int64(e.Offsets[1]-e.Offsets[0]))
	}
	if err := checkTiling(entries, uint64(size-start)); err != nil {
		return nil, fmt.Errorf("the file is damaged: %w", err)
	}
	return r, nil
}

// Bytes returns a tensor as it is stored. That of a name which the file lacks is empty.
func (r *Reader) Bytes(name string) *io.SectionReader {
	if stored, found := r.stored[name]; found {
		return io.NewSectionReader(stored.Outer())
	}
	return new(io.SectionReader)
}

// Pieces passes the values of a tensor to use, a part at a time, with the index of each part's first.
func (r *Reader) Pieces(name string, use func(start int, values []float64) error) error {
	t, found := r.Tensors[name]
	if !found {
		return fmt.Errorf("it has no tensor %q", name)
	}
	const piece = 1 << 16
	source := r.Bytes(name)
	length := int(source.Size()) / t.Type.size()
	values := make([]float64, min(piece, length))
	for start := 0; start < length; start += piece {
		values = values[:min(piece, length-start)]
		if err := t.Type.read(source, values); err != nil {
			return fmt.Errorf("tensor %q: %w", name, err)
		}
		if err := use(start, values); err != nil {
			return err
		}
	}
	return nil
}

// Same reports whether two tensors are stored as the same bytes.
func (r *Reader) Same(first, second string) (bool, error) {
	x, y := sha256.New(), sha256.New()
	_, errX := io.Copy(x, r.Bytes(first))
	_, errY := io.Copy(y, r.Bytes(second))
	return bytes.Equal(x.Sum(nil), y.Sum(nil)), errors.Join(errX, errY)
}

// Close closes the file.
func (r *Reader) Close() error { return r.file.Close() }

// Read loads a whole file. Its errors are as those of Open.
func Read(path string) (File, error) {
	r, err := Open(path)
	if err != nil {
		return File{}, err
	}
	defer func() { _ = r.Close() }()
	f, err := r.load()
	if err != nil {
		return File{}, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

// ReadFrom loads a file of the given size. It checks the whole header before it
// reads or allocates for any tensor.
func ReadFrom(source io.ReaderAt, size int64) (File, error) {
	r, err := newReader(source, size)
	if err != nil {
		return File{}, err
	}
	return r.load()
}

func (r *Reader) load() (File, error) {
	length := func(name string) int64 { return r.stored[name].Size() / int64(r.Tensors[name].Type.size()) }
	var elements int64
	for name := range r.Tensors {
		elements += length(name)
	}
	if err := hostmem.Reserve(8 * elements); err != nil {
		return File{}, err
	}
	for name, t := range r.Tensors {
		t.Values = make([]float64, length(name))
		if err := t.Type.read(r.Bytes(name), t.Values); err != nil {
			return File{}, fmt.Errorf("tensor %q: %w", name, err)
		}
		r.Tensors[name] = t
	}
	return r.File, nil
}
