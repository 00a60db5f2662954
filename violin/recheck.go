package violin

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/violin/violin/internal/file/identity"
	"github.com/violin/violin/internal/file/journal"
	"github.com/violin/violin/internal/numeric/recheck"
)

// doubt holds a resumed run back until some of its stored results have been evaluated again.
type doubt struct {
	cause  string
	left   []Observation // the first is under check
	check  recheck.Check
	spent  int
	noises []repeated
}

// repeated sums up the stored replies at one action, where those differ.
type repeated struct{ mean, deviation float64 }

// meet compares an objective with the one that the journal's results came from.
func (o *Optimizer) meet(objective identity.Facts) error {
	if o.settings.Objective = objective; o.journal == nil || len(objective) == 0 {
		return nil
	}
	stored := slices.SortedFunc(maps.Values(o.results), func(x, y Observation) int { return x.ID - y.ID })
	if stored = slices.DeleteFunc(stored, func(s Observation) bool { return math.IsNaN(s.Reward) }); len(stored) == 0 {
		return objective.Save(o.settings.Journal + identity.Suffix)
	}
	if cause := identity.Doubt(o.settings.Journal, objective); cause != "" {
		o.doubt = &doubt{cause: cause, noises: noisesOf(stored)}
		o.doubt.check.Scale = checksum(stored[0].reply())
		o.doubt.begin(o.witnesses(stored, len(o.doubt.noises) > 0))
	}
	return nil
}

// witnesses returns the results to check. The answer rests on the best, but under noise that is partly luck, and the
// latest stands in. Two objectives may share an optimum, so the result that is farthest from it follows.
func (o *Optimizer) witnesses(stored []Observation, noisy bool) []Observation {
	near := stored[len(stored)-1]
	if !noisy {
		near = slices.MaxFunc(stored, func(x, y Observation) int { return cmp.Compare(o.value(x), o.value(y)) })
	}
	far := slices.MaxFunc(stored, func(x, y Observation) int {
		return cmp.Compare(floats.Distance(x.Action, near.Action, 1), floats.Distance(y.Action, near.Action, 1))
	})
	if slices.Equal(far.Action, near.Action) {
		return []Observation{near}
	}
	return []Observation{near, far}
}

// checksum is a number that changes with the reward, and with any constraint.
func checksum(r Reply) float64 {
	for i, c := range slices.Concat(r.Inequalities, r.Equalities) {
		r.Reward += c * (2 + math.Sin(float64(i+1)))
	}
	return r.Reward
}

func noisesOf(stored []Observation) (noises []repeated) {
	stored = slices.SortedStableFunc(slices.Values(stored), func(x, y Observation) int { return slices.Compare(x.Action, y.Action) })
	var replies []float64
	for i, s := range stored {
		if replies = append(replies, checksum(s.reply())); i+1 < len(stored) && slices.Equal(stored[i+1].Action, s.Action) {
			continue
		}
		if slices.Min(replies) < slices.Max(replies) {
			mean, deviation := stat.MeanStdDev(replies, nil)
			noises = append(noises, repeated{mean, deviation})
		}
		replies = replies[:0]
	}
	return noises
}

// begin turns to the first of the results that are left to check. Noise may grow with the
// reward, so it takes that of the most similar replies.
func (d *doubt) begin(left []Observation) {
	d.left, d.check = left, recheck.Check{Stored: checksum(left[0].reply()), Scale: d.check.Scale}
	if len(d.noises) > 0 {
		d.check.Noise = slices.MinFunc(d.noises, func(x, y repeated) int {
			return cmp.Compare(math.Abs(x.mean-d.check.Stored), math.Abs(y.mean-d.check.Stored))
		}).deviation
	}
}

func (d *doubt) query() Query { return Query{ID: -1 - d.spent, Action: slices.Clone(d.left[0].Action)} }

// settle takes the reply to the doubt's query. It ends the run if that shows another objective.
func (o *Optimizer) settle(_ Query, reply Reply) error {
	d := o.doubt
	reply = reply.settled()
	d.spent++
	switch verdict := d.check.Add(checksum(reply)); {
	case verdict == recheck.Different:
		now := fmt.Sprintf("%v, not %v", reply.Reward, d.left[0].Reward)
		if reply.Reward == d.left[0].Reward {
			now = "other constraints"
		}
		o.doubt = nil
		o.fail(&journal.ConflictError{Path: o.settings.Journal, Cause: fmt.Sprintf(
			"it holds the results of another objective: %s, and query %d now gives %s; use another folder", d.cause, d.left[0].ID, now)})
		return o.err
	case verdict == recheck.Open:
	case len(d.left) > 1:
		d.begin(d.left[1:])
	default:
		o.doubt = nil
		o.settings.Notice(fmt.Sprintf("%s, but %d more evaluations agree with the stored results, so the run goes on", d.cause, d.spent))
		return identity.Facts(o.settings.Objective).Save(o.settings.Journal + identity.Suffix)
	}
	return nil
}

// confirm makes sure that the journal's results are those of this reward.
func (e evaluator) confirm() error {
	objective, err := identity.OrSelf(e.settings.Journal, e.settings.Objective)
	if err == nil && len(e.settings.Objective) == 0 { // New has met any other
		err = e.meet(objective)
	}
	for err == nil && e.doubt != nil {
		err = e.evaluate([]Query{e.doubt.query()}, e.settle)
	}
	return err
}
