// Package raw views numbers as bytes and bytes as numbers, without copying.
package raw

import "unsafe"

// Float is the Go type of an element.
type Float interface{ float32 | float64 }

// Bytes returns the memory of values.
func Bytes[T Float](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(T(0))))
}

// NewBytes returns memory that is aligned for either element type.
func NewBytes(count int) []byte { return Bytes(make([]float64, (count+7)/8))[:count] }

// Floats returns data as elements.
func Floats[T Float](data []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(T(0))))
}

// Convert returns values in another type, or values itself if that is their own.
func Convert[To, From Float](values []From) []To {
	if unsafe.Sizeof(To(0)) == unsafe.Sizeof(From(0)) {
		return Floats[To](Bytes(values))
	}
	converted := make([]To, len(values))
	for i, x := range values {
		converted[i] = To(x)
	}
	return converted
}

// Encode returns values as elements of the given type. It may share their memory.
func Encode[T Float](dtype DType, values []T) []byte {
	if dtype == Float32 {
		return Bytes(Convert[float32](values))
	}
	return Bytes(Convert[float64](values))
}

// Decode undoes Encode. The result may share the memory of data.
func Decode[T Float](dtype DType, data []byte) []T {
	if dtype == Float32 {
		return Convert[T](Floats[float32](data))
	}
	return Convert[T](Floats[float64](data))
}
