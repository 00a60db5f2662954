package safetensors

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"unicode/utf8"
)

const (
	// maxHeader is the format's own limit.
	maxHeader   = 100_000_000
	metadataKey = "__metadata__"
)

// entry is what the header says of a tensor. Any other key is ignored, as the format's
// reference reader does. The library that writes our files refuses those, so we parse.
type entry struct {
	DType   string   `json:"dtype"`
	Shape   []uint64 `json:"shape"`
	Offsets []uint64 `json:"data_offsets"`
	name    string
}

// readHeader returns the header's text. The tensors' bytes follow it.
func readHeader(source io.ReaderAt, size int64) ([]byte, error) {
	var head [9]byte
	if _, err := source.ReadAt(head[:], 0); errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("the file is truncated: it has only %d bytes", size)
	} else if err != nil {
		return nil, err
	}
	length := order.Uint64(head[:])
	switch {
	case bytes.HasPrefix(head[:], []byte("PK\x03\x04")):
		return nil, errors.New("this is a zip archive, as torch.save and numpy.savez write, not a safetensors file; save a model with safetensors.torch.save_file")
	case string(head[:]) == "version h":
		return nil, errors.New("this is a Git LFS pointer, not the file itself; run git lfs pull")
	case head[8] != '{':
		return nil, errors.New("this is not a safetensors file")
	case length > uint64(size-8):
		return nil, fmt.Errorf("the file is truncated or damaged: it claims a header of %d bytes, and has %d in all", length, size)
	case length > maxHeader:
		return nil, fmt.Errorf("its header has %d bytes, and the format allows %d", length, maxHeader)
	}
	text := make([]byte, length)
	_, err := source.ReadAt(text, 8)
	return text, err
}

// parseHeader goes key by key, since the format forbids a repeated one, which a map would hide.
func parseHeader(text []byte) (metadata map[string]string, entries []entry, err error) {
	if !utf8.Valid(text) || !json.Valid(text) {
		return nil, nil, errors.New("it is not JSON in UTF-8")
	}
	decoder, seen := json.NewDecoder(bytes.NewReader(text)), map[string]bool{}
	_, _ = decoder.Token() // valid JSON yields its tokens
	for decoder.More() {
		key, _ := decoder.Token()
		e := entry{name: fmt.Sprint(key)}
		switch {
		case seen[e.name]:
			err = errors.New("it is there twice")
		case e.name == metadataKey:
			err = decoder.Decode(&metadata)
		default:
			if err = decoder.Decode(&e); err == nil && (e.DType == "" || e.Shape == nil || len(e.Offsets) != 2) {
				err = errors.New("it needs a dtype, a shape and two data_offsets")
			}
			entries = append(entries, e)
		}
		if seen[e.name] = true; err != nil {
			return nil, nil, fmt.Errorf("%q: %w", e.name, err)
		}
	}
	return metadata, entries, nil
}

// describe returns a tensor without values, if it lies within the bytes that are there.
func (e entry) describe(there uint64) (Tensor, error) {
	stored, known := typeOf(e.DType)
	t := Tensor{Type: stored}
	if !known || stored == I64 && len(e.Shape) > 0 {
		return t, fmt.Errorf("has type %.20s; the types that can be read are F16, BF16, F32 and F64", e.DType)
	}
	need := float64(t.Type.size())
	for _, length := range e.Shape {
		t.Shape, need = append(t.Shape, int(min(length, math.MaxInt))), need*float64(length)
	}
	switch from, to := e.Offsets[0], e.Offsets[1]; {
	case to > there:
		return t, fmt.Errorf("ends at byte %d of the data, but the file is truncated at %d", to, there)
	case from > to || need != float64(to-from):
		return t, fmt.Errorf("has shape %v, which takes %.0f bytes, but the header gives it bytes %d to %d", e.Shape, need, from, to)
	}
	return t, nil
}

// checkTiling requires that each byte of the data belong to exactly one tensor.
func checkTiling(entries []entry, there uint64) error {
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(slices.Compare(a.Offsets, b.Offsets), cmp.Compare(a.name, b.name)) })
	var end uint64
	for i, e := range entries {
		if from := e.Offsets[0]; from < end {
			return fmt.Errorf("the tensors %q and %q overlap", entries[i-1].name, e.name)
		} else if from > end {
			return fmt.Errorf("bytes %d to %d of its data belong to no tensor", end, from)
		}
		end = e.Offsets[1]
	}
	if end != there {
		return fmt.Errorf("its tensors take %d bytes, but %d follow the header", end, there)
	}
	return nil
}
