package rl

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"fmt"
	"hash"
	"slices"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/file/snapshot"
	"github.com/violin/violin/internal/sys/raw"
	"github.com/violin/violin/rl/internal/dynamics"
)

// snapshotVersion must rise whenever the meaning of the learner's state changes.
const snapshotVersion = 2

// hostState is what the learner keeps in main memory. A policy goes by the episode that it plays.
type hostState struct {
	Policies map[int][][]float64
	Fit      dynamics.Fit
}

// newDigest hashes the settings that shape the learner, and then the episodes.
func (l *learner) newDigest(episodes []Episode) hash.Hash {
	settings := fmt.Sprintln(snapshotVersion, l.Seed, l.spec, l.Width, l.Ensemble, l.Lookahead)
	if l.Reward != nil {
		settings += l.Reward.String()
	}
	if l.Dynamics != nil {
		settings += l.Dynamics.Function().String()
	}
	digest := snapshot.NewDigest(settings)
	for _, e := range episodes {
		addTo(digest, e)
	}
	return digest
}

func addTo(digest hash.Hash, e Episode) {
	for _, values := range slices.Concat(e.Observations, e.Actions, [][]float64{e.Rewards}) {
		_, _ = digest.Write(raw.Bytes(values)) // a hash cannot fail
	}
}

// eachArray calls visit on all that the learner keeps on its back end, with room for the bytes.
func (l *learner) eachArray(visit func(array *engine.Array, data []byte) error) error {
	for _, array := range append(l.worlds.State(), l.agent.State()...) {
		if err := visit(array, raw.NewBytes(raw.Float32.Size()*max(array.Shape().TotalSize(), 1))); err != nil {
			return err
		}
	}
	return nil
}

// save follows each round of a run that has a journal.
func (l *learner) save() {
	if l.Journal == "" {
		return
	}
	addTo(l.digest, l.episodes[l.seen-1])
	state := hostState{map[int][][]float64{l.seen: l.latest.Values}, l.view.Fit}
	for episode, policy := range l.tried {
		state.Policies[episode] = policy.Values
	}
	snapshot.Save(l.Journal, snapshot.Header{Used: l.seen, Digest: l.digest.Sum(nil)}, func(to *gob.Encoder) error {
		return cmp.Or(to.Encode(state), l.eachArray(func(array *engine.Array, data []byte) error {
			_, err := array.ReadAt(data, 0)
			return cmp.Or(err, to.Encode(data))
		}))
	})
}

// restore moves a learner that has not begun to its snapshot, if that fits the journal.
func (l *learner) restore() error {
	if l.Journal == "" {
		return nil
	}
	l.digest = l.newDigest(nil)
	header, from := snapshot.Load(l.Journal)
	if from == nil || header.Used > len(l.episodes) {
		return nil
	}
	digest := l.newDigest(l.episodes[:header.Used])
	if !bytes.Equal(digest.Sum(nil), header.Digest) {
		return nil
	}
	var state hostState
	if err := cmp.Or(from.Decode(&state), l.eachArray(func(array *engine.Array, data []byte) error {
		err := from.Decode(&data)
		if err == nil {
			_, err = array.WriteAt(data, 0)
		}
		return err
	})); err != nil {
		return fmt.Errorf("%s cannot be used, and may be deleted: %w", l.Journal+snapshot.Suffix, err)
	}
	for episode, values := range state.Policies {
		policy := l.first
		policy.Values = values
		l.tried[episode] = policy
	}
	l.seen, l.digest, l.latest, l.view.Fit = header.Used, digest, l.tried[header.Used], state.Fit
	delete(l.tried, l.seen)
	return nil
}
