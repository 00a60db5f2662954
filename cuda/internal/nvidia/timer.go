//go:build cudadrv

package nvidia

// #include "shim.h"
import "C"

import (
	"cmp"
	"time"
)

// timer is a pair of events that keep the time.
type timer struct{ began, ended C.CUevent }

// Time implements gpu.Card.
func (c *Card) Time(queue func()) (time.Duration, error) {
	const doing = "timing a step"
	t := c.timer
	if t.ended == nil {
		if err := failure(doing, cmp.Or(C.cuEventCreate(&t.began, C.CU_EVENT_DEFAULT), C.cuEventCreate(&t.ended, C.CU_EVENT_DEFAULT))); err != nil {
			return 0, err
		}
		c.timer = t
	}
	if err := failure(doing, C.cuEventRecord(t.began, handle(c.stream))); err != nil {
		return 0, err
	}
	queue()
	var milliseconds C.float
	code := cmp.Or(C.cuEventRecord(t.ended, handle(c.stream)), C.cuEventSynchronize(t.ended), C.cuEventElapsedTime(&milliseconds, t.began, t.ended))
	return time.Duration(float64(milliseconds) * float64(time.Millisecond)), failure(doing, code)
}
