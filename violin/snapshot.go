package violin

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/violin/violin/internal/file/snapshot"
)

const (
	// snapshotVersion must rise whenever the meaning of a method's state changes.
	snapshotVersion = 3
	// A snapshot is taken once the method has worked for leastWork since the last one, for
	// workPerSave times as long as that took, and for one part in workPerSave of all its time.
	// So saving and replaying both stay a small part of a run.
	leastWork, workPerSave = 20 * time.Millisecond, 20
)

// snapshots decides when a run with a journal is saved.
type snapshots struct {
	digest               hash.Hash // of all that the method has been told
	since                time.Time // when the method last resumed
	work, saved, savedIn time.Duration
	used                 int // at the end of the last step
}

func (o *Optimizer) newDigest() hash.Hash {
	digest := snapshot.NewDigest(fmt.Sprint(snapshotVersion, o.settings.fingerprint(), o.small))
	for _, observation := range o.earlier {
		addTo(digest, observation)
	}
	return digest
}

func addTo(digest hash.Hash, o Observation) {
	words := binary.LittleEndian.AppendUint64(make([]byte, 0, 8*(len(o.Action)+2)), uint64(o.ID))
	for _, x := range slices.Concat([]float64{o.Reward}, o.Action, o.Residuals, o.Inequalities, o.Equalities) {
		words = binary.LittleEndian.AppendUint64(words, math.Float64bits(x))
	}
	_, _ = digest.Write(words) // a hash cannot fail
}

// betweenSteps takes a snapshot if one is due. One is also worth its own time when the
// next step may be the last, as the run is then likely to be resumed with more budget.
func (o *Optimizer) betweenSteps() {
	if o.journal == nil || len(o.staffing) > 0 { // the jobs under way are no part of a snapshot
		return
	}
	s, now := &o.snapshots, time.Now()
	s.work, s.since = s.work+now.Sub(s.since), now
	due := max(workPerSave*s.savedIn, s.work/workPerSave)
	if o.settings.Budget-o.used <= o.used-s.used {
		due = s.savedIn
	}
	if s.used = o.used; o.used == 0 || s.work-s.saved < max(due, leastWork) {
		return
	}
	snapshot.Save(o.settings.Journal, snapshot.Header{Used: o.used, Digest: s.digest.Sum(nil)}, o.method.save)
	s.saved, s.savedIn, s.since = s.work, time.Since(now), time.Now()
}

// restore moves a run that has not begun to its snapshot, if that fits the journal.
func (o *Optimizer) restore() {
	header, decoder := snapshot.Load(o.settings.Journal)
	if decoder == nil || len(o.staffing) > 0 {
		return
	}
	seen, digest := slices.DeleteFunc(slices.Sorted(maps.Keys(o.results)), func(id int) bool { return id > header.Used }), o.newDigest()
	for _, id := range seen {
		addTo(digest, o.results[id])
	}
	if !bytes.Equal(digest.Sum(nil), header.Digest) {
		return
	}
	restored := o.newMethod(o.earlier, 0)
	if restored.load(decoder) != nil {
		restored.close()
		return
	}
	o.method.close()
	for _, id := range seen {
		o.use(o.results[id])
	}
	o.method, o.used, o.snapshots.used = restored, header.Used, header.Used
}
