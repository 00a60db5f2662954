package safetensors

import (
	"encoding/binary"
	"io"
	"math"
	"slices"

	"github.com/nlpodyssey/safetensors"
	"github.com/x448/float16"
)

// Type is a stored element type. The zero value loses nothing.
type Type uint8

// The types.
const (
	F64 Type = iota
	F32
	F16
	BF16
	I64 // read only, and only as a scalar: BatchNorm has such a counter
)

var dtypes = []safetensors.DType{F64: safetensors.F64, F32: safetensors.F32, F16: safetensors.F16, BF16: safetensors.BF16, I64: safetensors.I64}

func typeOf(name string) (t Type, known bool) {
	at := slices.IndexFunc(dtypes, func(dtype safetensors.DType) bool { return dtype.String() == name })
	return Type(at), at >= 0
}

func (t Type) size() int { return int(dtypes[t].Size()) }

var order = binary.LittleEndian

func (t Type) read(source io.Reader, values []float64) error {
	const piece = 1 << 13
	size := t.size()
	buffer := make([]byte, size*min(piece, len(values)))
	for part := range slices.Chunk(values, piece) {
		if _, err := io.ReadFull(source, buffer[:size*len(part)]); err != nil {
			return err
		}
		for i := range part {
			part[i] = t.decode(buffer[size*i:])
		}
	}
	return nil
}

func (t Type) decode(data []byte) float64 {
	switch t {
	case F32:
		return float64(math.Float32frombits(order.Uint32(data)))
	case F16:
		return float64(float16.Frombits(order.Uint16(data)).Float32())
	case BF16:
		return float64(math.Float32frombits(uint32(order.Uint16(data)) << 16))
	case I64:
		return float64(int64(order.Uint64(data)))
	default:
		return math.Float64frombits(order.Uint64(data))
	}
}

func (t Type) encode(values []float64) []byte {
	data := make([]byte, 0, len(values)*t.size())
	for _, x := range values {
		switch t {
		case F32:
			data = order.AppendUint32(data, math.Float32bits(float32(x)))
		case F16:
			data = order.AppendUint16(data, float16.Fromfloat32(float32(x)).Bits())
		case BF16:
			data = order.AppendUint16(data, upperHalf(float32(x)))
		default:
			data = order.AppendUint64(data, math.Float64bits(x))
		}
	}
	return data
}

// upperHalf rounds to the nearest bfloat16, and a tie to the even one.
func upperHalf(x float32) uint16 {
	if math.IsNaN(float64(x)) {
		return 0x7fc0
	}
	bits := math.Float32bits(x)
	return uint16((bits + 0x7fff + bits>>16&1) >> 16)
}
