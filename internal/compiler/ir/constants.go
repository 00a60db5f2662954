package ir

import (
	"bytes"
	"hash/maphash"
	"unsafe"
)

var constantSeed = maphash.MakeSeed()

func (e elements) bytes() []byte { return unsafe.Slice((*byte)(unsafe.Pointer(e.first)), 8*e.count) }

// intern returns the first elements that the builder met with the bits of these. Equal constants
// are so one node, and as directions they give one derivative.
func (b *Builder) intern(data []float64) elements {
	e := elements{&data[0], len(data)}
	hash := maphash.Bytes(constantSeed, e.bytes())
	for _, known := range b.constants[hash] {
		if known == e || bytes.Equal(known.bytes(), e.bytes()) {
			return known
		}
	}
	if b.constants == nil {
		b.constants = map[uint64][]elements{}
	}
	b.constants[hash] = append(b.constants[hash], e)
	return e
}
