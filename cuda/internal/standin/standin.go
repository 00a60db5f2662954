// Package standin reads the counts of the stand-in driver, which is for tests.
//
// "make standin" builds src into a libcuda.so.1 that runs the real kernel source on
// the CPU, and doubles as cuBLAS, cuDNN and NCCL. It takes its settings from the environment:
//
//	STANDIN_CARDS       the number of cards, from 0 to 4 (2)
//	STANDIN_MEMORY      the bytes on each (2 GiB)
//	STANDIN_VERSION     the driver's CUDA version, such as 12090
//	STANDIN_CAPABILITY  the cards' compute capability, such as 90
//	STANDIN_COUNTS      a file to keep Counts in
//	STANDIN_REFUSE_AT   the launch, counted from 1, that is refused,
//	STANDIN_FAULT_AT    that faults later,
//	STANDIN_LOSE_AT     at which the device is lost,
//	STANDIN_SKIP_AT     or that silently does nothing
//	STANDIN_PLANT       wrong:PATH or refused:PATH for any fast path, or fault:PATH for one that launches
//	STANDIN_WATCH       the least bytes of a block whose traffic is counted
//	STANDIN_MODULES     a folder that gets the PTX of every module
package standin

import (
	"encoding/binary"
	"os"
	"reflect"
)

// CountsVariable names the file. It must be set before the driver is loaded.
const CountsVariable = "STANDIN_COUNTS"

// Counts is what the driver has been asked to do.
type Counts struct {
	Launches, Products         int64 // of our kernels and of the libraries, outside graphs
	Replays, Replayed          int64 // launches of graphs, and of the nodes in them
	Recordings, Replacements   int64 // of graphs, and of their nodes' arguments
	Modules                    int64
	Uploads, Uploaded          int64 // Uploaded is in bytes
	Overlaps                   int64 // uploads on a second stream, while the first had work
	Downloads, Downloaded      int64
	Clears, Allocations, Frees int64
	Waits                      int64
	Read, Written              int64 // bytes of watched blocks, once for each kernel
	Held, Graphs               int64 // bytes and graphs, now
}

// Read returns the counts so far.
func Read() (Counts, error) {
	var counts Counts
	data, err := os.ReadFile(os.Getenv(CountsVariable))
	if err == nil {
		_, err = binary.Decode(data, binary.NativeEndian, &counts)
	}
	return counts, err
}

// Minus returns what has happened since earlier.
func (c Counts) Minus(earlier Counts) Counts {
	for field, value := range reflect.ValueOf(&c).Elem().Fields() {
		value.SetInt(value.Int() - reflect.ValueOf(earlier).FieldByIndex(field.Index).Int())
	}
	return c
}
