// Package standin reads the counts of the stand-in driver, which is for tests.
//
// "make standin" builds src into a libcuda.so.1 that runs the real kernel source on
// the CPU, and doubles as cuBLAS. It takes its settings from the environment:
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
package standin

import (
	"encoding/binary"
	"os"
)

// CountsVariable names the file. It must be set before the driver is loaded.
const CountsVariable = "STANDIN_COUNTS"

// Counts is what the driver has been asked to do.
type Counts struct {
	Launches, Products           int64 // of our kernels, and of cuBLAS
	Uploads, Uploaded, Downloads int64 // Uploaded is in bytes
	Clears, Allocations, Frees   int64
	Waits                        int64
	Held                         int64 // bytes, now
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
	return Counts{
		c.Launches - earlier.Launches, c.Products - earlier.Products,
		c.Uploads - earlier.Uploads, c.Uploaded - earlier.Uploaded, c.Downloads - earlier.Downloads,
		c.Clears - earlier.Clears, c.Allocations - earlier.Allocations, c.Frees - earlier.Frees,
		c.Waits - earlier.Waits, c.Held - earlier.Held,
	}
}
