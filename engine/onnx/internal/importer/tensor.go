package importer

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"unsafe"

	"github.com/violin/violin/engine/onnx/internal/pb"
	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/internal/sys/raw"
)

func width(t elementType) int {
	switch t {
	case pb.Tensor_FLOAT:
		return 4
	case pb.Tensor_DOUBLE:
		return 8
	}
	return max(integerTypes[t].bits/8, 1)
}

// stored returns a tensor of the file, unread, once it has checked that all the bytes are there.
func (c *converter) stored(t *pb.Tensor) *value {
	if t == nil {
		c.fail("a tensor is missing")
	}
	c.checkType(t.DataType)
	c.withBytes(t, func(io.Reader) {})
	return &value{typ: t.DataType, shape: c.shapeOf(t), stored: t}
}

func (c *converter) shapeOf(t *pb.Tensor) []int {
	shape := make([]int, len(t.Dims))
	for axis, length := range t.Dims {
		shape[axis] = max(c.bounded(length), -1)
	}
	return c.checkShape(shape)
}

// withBytes passes a tensor's little-endian elements to use.
func (c *converter) withBytes(t *pb.Tensor, use func(io.Reader)) {
	want := hostmem.Bytes(size(c.shapeOf(t)) * float64(width(t.DataType)))
	if t.DataLocation == pb.Tensor_EXTERNAL {
		c.external(t, want, use)
		return
	}
	data := inline(t)
	if int64(len(data)) != want {
		c.fail("the file is damaged: a tensor of %v with shape %v has %d bytes", t.DataType, t.Dims, len(data))
	}
	use(bytes.NewReader(data))
}

func inline(t *pb.Tensor) (data []byte) {
	switch {
	case len(t.RawData) > 0:
		return t.RawData
	case t.DataType == pb.Tensor_FLOAT:
		return raw.Bytes(t.FloatData)
	case t.DataType == pb.Tensor_DOUBLE:
		return raw.Bytes(t.DoubleData)
	case t.DataType == pb.Tensor_INT64:
		for _, x := range t.Int64Data {
			data = binary.LittleEndian.AppendUint64(data, uint64(x))
		}
		return data
	}
	for _, x := range t.Int32Data {
		data = binary.LittleEndian.AppendUint32(data, uint32(x))[:len(data)+width(t.DataType)]
	}
	return data
}

func entry(entries []*pb.Entry, key string) string {
	for _, e := range entries {
		if e.Key == key {
			return e.Value
		}
	}
	return ""
}

func (c *converter) external(t *pb.Tensor, want int64, use func(io.Reader)) {
	location := entry(t.ExternalData, "location")
	number := func(key string, otherwise int64) int64 {
		text := entry(t.ExternalData, key)
		if text == "" {
			return otherwise
		}
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || n < 0 {
			c.fail("the file is damaged: the %s of a tensor in %q is %q", key, location, text)
		}
		return n
	}
	if !filepath.IsLocal(location) {
		c.fail("its data are said to lie in %q, which is not within the model's folder", location)
	}
	folder, err := os.OpenRoot(c.folder) // which follows no link that leads out
	c.check(err)
	defer func() { _ = folder.Close() }() // it was only read
	info, err := folder.Stat(location)
	if err != nil {
		c.fail("its data must be in a file within the model's folder: %w", err)
	}
	offset := number("offset", 0)
	if !info.Mode().IsRegular() || number("length", want) != want || want > info.Size()-offset {
		c.fail("%q is damaged or cut short: it does not hold a tensor of shape %v at byte %d", location, t.Dims, offset)
	}
	file, err := folder.Open(location)
	c.check(err)
	defer func() { _ = file.Close() }()
	use(io.NewSectionReader(file, offset, want))
}

// bytes reads a whole tensor.
func (c *converter) bytes(t *pb.Tensor) (data []byte) {
	if t.DataLocation != pb.Tensor_EXTERNAL {
		return inline(t)
	}
	c.withBytes(t, func(r io.Reader) {
		count := int(size(c.shapeOf(t))) * width(t.DataType)
		c.check(hostmem.Reserve(int64(count)))
		data = make([]byte, count)
		_, err := io.ReadFull(r, data)
		c.check(err)
	})
	return data
}

func (c *converter) decode(t *pb.Tensor) []number {
	count := size(c.shapeOf(t))
	if count > mostFolded {
		c.check(hostmem.Reserve(hostmem.Bytes(2 * count * float64(unsafe.Sizeof(number{})))))
	}
	data, elements := c.bytes(t), make([]number, int(count))
	for i := range elements {
		elements[i] = element(t.DataType, data, i)
	}
	return elements
}

func element(typ elementType, data []byte, i int) number {
	switch typ {
	case pb.Tensor_FLOAT:
		return number{real: float64(math.Float32frombits(binary.LittleEndian.Uint32(data[4*i:])))}
	case pb.Tensor_DOUBLE:
		return number{real: math.Float64frombits(binary.LittleEndian.Uint64(data[8*i:]))}
	}
	var word [8]byte
	copy(word[:width(typ)], data[i*width(typ):])
	return wholeNumber(int(binary.LittleEndian.Uint64(word[:])), typ)
}
