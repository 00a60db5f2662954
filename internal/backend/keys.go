package backend

import (
	"sync"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/raw"
)

// KeyWords is the length of a run's key: a seed and a count of runs, each in three
// words that float32 holds exactly.
const KeyWords = 6

// Keys gives each run of a program a key of its own for its random values. The zero
// value has the seed 0.
type Keys struct {
	mutex      sync.Mutex
	seed, runs uint64
}

// Restart begins the sequence of a seed.
func (k *Keys) Restart(seed uint64) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.seed, k.runs = seed, 0
}

// Next writes the next key to data, in the given type.
func (k *Keys) Next(dtype ir.DType, data []byte) {
	k.mutex.Lock()
	numbers := [...]uint64{k.seed, k.runs}
	k.runs++
	k.mutex.Unlock()
	const bits = 22
	word := func(i int) float64 { return float64(numbers[i%2] >> (i / 2 * bits) % (1 << bits)) }
	if dtype == ir.Float32 {
		fill(raw.Floats[float32](data), 0, word)
	} else {
		fill(raw.Floats[float64](data), 0, word)
	}
}
