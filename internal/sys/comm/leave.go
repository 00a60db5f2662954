package comm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"
)

// notice is the last word of a rank.
type notice struct {
	Finished int64  // requests, if none is unfinished; else -1
	Cause    string // empty if all went well
	Own      bool   // the cause is not just another rank's notice
}

// relayed is an error that came in a notice.
type relayed string

func (e relayed) Error() string { return string(e) }

// listen takes in the notices that have come.
func (g *Group) listen() {
	for {
		from, text, err := g.transport.Heard()
		var n notice
		if err == nil && text != nil {
			err = json.Unmarshal(text, &n)
		}
		if g.failure = cmp.Or(g.failure, err); err != nil || text == nil {
			return
		}
		g.left[from] = n
	}
}

// abandoned returns an error if a rank has left without its share of a request.
func (g *Group) abandoned(request int64) error {
	if len(g.left) == 0 {
		return nil
	}
	if err := g.heardCause(); err != nil {
		return err
	}
	for _, rank := range slices.Sorted(maps.Keys(g.left)) {
		if g.left[rank].Finished <= request {
			return relayed(fmt.Sprintf("rank %d has ended, though the others go on; all must take the same steps", rank))
		}
	}
	return nil
}

func (g *Group) heardCause() (err error) {
	for _, rank := range slices.Backward(slices.Sorted(maps.Keys(g.left))) {
		if n := g.left[rank]; n.Own || n.Cause != "" && err == nil {
			err = relayed(n.Cause)
		}
	}
	return err
}

// Fail tells the other ranks that this one cannot go on, and returns the cause. The group is then of no more use.
func (g *Group) Fail(cause error) error {
	if g.Size() > 1 && cause != nil {
		g.mutex.Lock()
		defer g.mutex.Unlock()
		g.announce(cause)
	}
	return cause
}

func (g *Group) announce(cause error) {
	if _, announced := g.left[g.rank]; announced {
		return
	}
	n := notice{Finished: g.finished}
	if g.started != g.finished {
		n.Finished = -1
	}
	if heard, ok := g.failure.(relayed); ok { //nolint:errorlint // the group never wraps it
		n.Cause = string(heard)
	} else if cause != nil {
		n.Cause, n.Own = fmt.Sprintf("rank %d: %v", g.rank, cause), true
	}
	text, err := json.Marshal(n)
	if err == nil {
		err = g.transport.Announce(text)
	}
	g.left[g.rank], g.failure = n, cmp.Or(g.failure, cause, err, errLeft)
}

// parting is how long a rank that has failed waits to hear from the others, which may be stuck on a GPU.
const parting = 5 * time.Second

// Close ends this rank's part in the job, with a cause if it has failed. It waits for the others, and returns
// that cause or else theirs. It calls report with the same on one rank: the first, unless that does not answer.
func (g *Group) Close(cause error, report func(error)) error {
	if g == nil || g.transport == nil || g.closed {
		if cause != nil {
			report(cause)
		}
		return cause
	}
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.closed = true
	g.announce(cause)
	for waited := time.Duration(0); len(g.left) < g.size && waited < parting; time.Sleep(glance) {
		if g.listen(); g.heardCause() != nil {
			waited += glance
		}
	}
	cause = cmp.Or(cause, g.heardCause())
	if _, heard := g.left[0]; cause != nil && (g.rank == 0 || !heard) {
		report(cause)
	}
	if len(g.left) == g.size {
		g.transport.Close(!slices.ContainsFunc(slices.Collect(maps.Values(g.left)), func(n notice) bool { return n.Finished != g.finished }))
	}
	return cause
}
