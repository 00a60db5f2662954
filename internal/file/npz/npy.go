package npz

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/x448/float16"

	"github.com/violin/violin/internal/sys/raw"
)

// Magic starts every array.
const Magic = "\x93NUMPY"

// maxHeader is NumPy's own limit.
const maxHeader = 10000

// header describes one stored array.
type header struct {
	kind               byte // f, i, u or b, or U or S for text
	size               int  // of an element
	bigEndian, fortran bool
	shape              []int
	length             int // of the header itself
}

var (
	typeField  = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:['"]([^'"]*)['"]|\[)`)
	orderField = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	shapeField = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([\d\s,L]*)\)`)
	numeric    = regexp.MustCompile(`^[<>|=]?(f[248]|[iu][1248]|b1)$`)
	digits     = regexp.MustCompile(`\d+`)
)

func readHeader(source io.Reader) (header, error) {
	damaged := errors.New("its header is damaged")
	var start [12]byte
	if _, err := io.ReadFull(source, start[:10]); err != nil || string(start[:6]) != Magic || start[6] < 1 || start[6] > 3 {
		return header{}, damaged
	}
	h := header{length: 10}
	if start[6] > 1 {
		if _, err := io.ReadFull(source, start[10:]); err != nil {
			return h, damaged
		}
		h.length = 12
	}
	length := binary.LittleEndian.Uint32(start[8:])
	text := make([]byte, min(length, maxHeader))
	if _, err := io.ReadFull(source, text); err != nil || length > maxHeader {
		return h, damaged
	}
	dtype, order, shape := typeField.FindSubmatch(text), orderField.FindSubmatch(text), shapeField.FindSubmatch(text)
	if dtype == nil || order == nil || shape == nil {
		return h, damaged
	}
	code := strings.TrimLeft(string(dtype[1]), "<>|=")
	if !numeric.Match(dtype[1]) && !textual.Match(dtype[1]) {
		return h, fmt.Errorf("it holds %s, not plain real numbers; convert it with astype(float), or classes with astype(str)", describeType(string(dtype[1])))
	}
	h.size, _ = strconv.Atoi(code[1:]) // both patterns end in a short number
	if h.kind, h.length = code[0], h.length+len(text); h.kind == 'U' {
		h.size *= codePoint
	}
	h.bigEndian, h.fortran = dtype[1][0] == '>', string(order[1]) == "True"
	for _, field := range digits.FindAll(shape[1], -1) {
		n, err := strconv.Atoi(string(field))
		if h.shape = append(h.shape, n); err != nil || math.IsInf(h.count(), 0) {
			return h, damaged
		}
	}
	return h, nil
}

func describeType(code string) string {
	switch bare := strings.TrimLeft(code, "<>|="); {
	case bare == "":
		return "records"
	case bare[0] == 'O':
		return "Python objects"
	}
	return fmt.Sprintf("the type %q", code)
}

// count returns the number of elements, as a float since a header may claim any.
func (h header) count() float64 {
	count := 1.0
	for _, length := range h.shape {
		count *= float64(length)
	}
	return count
}

func (h header) dtype() raw.DType {
	if h.size <= 2 || h.kind == 'f' && h.size == 4 {
		return raw.Float32
	}
	return raw.Float64
}

// element decodes one stored number.
func (h header) element(stored []byte) float64 {
	var bits uint64
	for i, b := range stored {
		if h.bigEndian {
			i = h.size - 1 - i
		}
		bits |= uint64(b) << (8 * i)
	}
	switch spare := 64 - 8*h.size; {
	case h.kind == 'i':
		return float64(int64(bits<<spare) >> spare)
	case h.kind != 'f':
		return float64(bits)
	case h.size == 2:
		return float64(float16.Frombits(uint16(bits)).Float32())
	case h.size == 4:
		return float64(math.Float32frombits(uint32(bits)))
	}
	return math.Float64frombits(bits)
}

// readElements fills values in row-major order. Every supported host is little-endian.
func readElements[T raw.Float](source io.Reader, h header, values []T) error {
	if h.kind == 'f' && h.size > 2 && !h.bigEndian && !h.fortran {
		_, err := io.ReadFull(source, raw.Bytes(values))
		return err
	}
	// The stored elements run through these axes, the first fastest.
	lengths := []int{len(values)}
	if h.fortran {
		lengths = h.shape
	}
	strides, index, at, stride := make([]int, len(lengths)), make([]int, len(lengths)), 0, 1
	for axis, length := range slices.Backward(lengths) {
		strides[axis], stride = stride, stride*length
	}
	const piece = 1 << 14
	buffer := make([]byte, min(piece, len(values))*h.size)
	for left := len(values); left > 0; left -= piece {
		part := buffer[:min(left, piece)*h.size]
		if _, err := io.ReadFull(source, part); err != nil {
			return err
		}
		for stored := range slices.Chunk(part, h.size) {
			values[at] = T(h.element(stored))
			for axis, length := range lengths {
				if index[axis], at = index[axis]+1, at+strides[axis]; index[axis] < length {
					break
				}
				index[axis], at = 0, at-length*strides[axis]
			}
		}
	}
	return nil
}

func encodeHeader(a Array) []byte {
	shape := ""
	for _, length := range a.Shape {
		shape += fmt.Sprint(length, ", ")
	}
	text := fmt.Sprintf("{'descr': '<%s', 'fortran_order': False, 'shape': (%s), }", cmp.Or(a.code, fmt.Sprint("f", a.DType.Size())), shape)
	text += strings.Repeat(" ", 63-(10+len(text))%64) + "\n"
	return append(binary.LittleEndian.AppendUint16([]byte(Magic+"\x01\x00"), uint16(len(text))), text...)
}
