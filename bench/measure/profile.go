package measure

import (
	"cmp"
	"context"
	"time"

	"github.com/violin/violin/engine"
)

// Profile warms a job up, and profiles as many goes as take about half a second, or the most that is given.
func Profile(ctx context.Context, job Repeat, most int) (profile *engine.Profile, goes int, err error) {
	const long = 500 * time.Millisecond
	var began time.Time
	for range 2 {
		began = time.Now()
		if err := cmp.Or(job(1), ctx.Err()); err != nil {
			return nil, 0, err
		}
	}
	goes = max(1, min(most, int(long/max(time.Since(began), 1))))
	profile, err = engine.Profiled(func() error { return job(goes) })
	return profile, goes, err
}
