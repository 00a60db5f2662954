// Package npz reads and writes NumPy's archives of numbers and text. It reads an
// array straight into its final memory, and believes no header that the file's
// size does not bear out.
package npz

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/violin/violin/internal/sys/atomicfile"
	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/internal/sys/raw"
)

// Array holds its elements in row-major order.
type Array struct {
	DType raw.DType
	Shape []int
	Data  []byte
	// More, if set, gives Write the bytes that follow Data, which need then not be in memory.
	More io.Reader
	code string // NumPy's name for the type, if that is not DType
}

// Archive is a file whose list of arrays has been read.
type Archive struct {
	files map[string]*zip.File
	size  int64
}

// Is reports whether a file that starts with these bytes is an archive.
func Is(head []byte) bool {
	return bytes.HasPrefix(head, []byte("PK\x03\x04")) || bytes.HasPrefix(head, []byte("PK\x05\x06"))
}

// Open reads the list of arrays in a file of the given size.
func Open(source io.ReaderAt, size int64) (*Archive, error) {
	reader, err := zip.NewReader(source, size)
	if err != nil {
		return nil, fmt.Errorf("the archive is truncated or damaged (%w)", err)
	}
	a := &Archive{files: map[string]*zip.File{}, size: size}
	for _, file := range reader.File {
		if name, isArray := strings.CutSuffix(file.Name, ".npy"); isArray {
			a.files[name] = file
		}
	}
	if len(a.files) == 0 && len(reader.File) > 0 {
		return nil, errors.New("the archive holds no NumPy arrays; save a workbook as CSV")
	}
	return a, nil
}

// Names lists the arrays in alphabetical order.
func (a *Archive) Names() []string { return slices.Sorted(maps.Keys(a.files)) }

// maxRatio is the most that deflate can compress.
const maxRatio = 1032

// open returns an array's header, and a reader of its elements.
func (a *Archive) open(name string) (header, io.ReadCloser, error) {
	file := a.files[name]
	if file == nil {
		return header{}, nil, errors.New("the archive does not hold it")
	}
	source, err := file.Open()
	if err != nil {
		return header{}, nil, fmt.Errorf("it is damaged (%w)", err)
	}
	h, err := readHeader(source)
	there := float64(min(file.CompressedSize64, uint64(a.size)))
	if file.Method != zip.Store {
		there *= maxRatio
	}
	there = min(there, float64(file.UncompressedSize64)) - float64(h.length)
	if need := h.count() * float64(h.size); err == nil && need > there {
		err = fmt.Errorf("its header claims shape %v, which takes %.0f bytes, but the file holds at most %.0f", h.shape, need, max(there, 0))
	}
	if err != nil {
		_ = source.Close()
	}
	return h, source, err
}

// Describe returns the named arrays without their elements. It refuses them unless
// the file can hold each, and the memory all together.
func (a *Archive) Describe(names ...string) (arrays []Array, err error) {
	total := 0.0
	for _, name := range names {
		h, source, err := a.open(name)
		if err != nil {
			return nil, fmt.Errorf("array %q: %w", name, err)
		}
		_ = source.Close()
		arrays, total = append(arrays, Array{DType: h.dtype(), Shape: h.shape}), total+h.count()*float64(h.dtype().Size())
	}
	return arrays, hostmem.Reserve(int64(total))
}

// Read returns an array in float32 if that holds its type exactly, or else in float64.
func (a *Archive) Read(name string) (Array, error) {
	s, err := a.Stream(name)
	if err != nil {
		return Array{}, err
	}
	defer s.Close()
	return s.All()
}

// Write replaces the file at path in one step, as numpy.savez would write it.
func Write(path string, arrays map[string]Array) error {
	return atomicfile.Write(path, func(w io.Writer) error {
		archive := zip.NewWriter(w)
		for _, name := range slices.Sorted(maps.Keys(arrays)) {
			file, err := archive.CreateHeader(&zip.FileHeader{Name: name + ".npy", Method: zip.Store})
			if err == nil {
				_, err = file.Write(encodeHeader(arrays[name]))
			}
			if err == nil {
				_, err = file.Write(arrays[name].Data)
			}
			if more := arrays[name].More; err == nil && more != nil {
				_, err = io.Copy(file, more)
			}
			if err != nil {
				return err
			}
		}
		return archive.Close()
	})
}
