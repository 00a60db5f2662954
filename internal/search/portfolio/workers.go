package portfolio

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/search/objective"
	"github.com/violin/violin/internal/search/pool"
	"github.com/violin/violin/internal/search/replies"
)

const (
	// A spare query moves the best point by leastSpare to mostSpare of a unit, in a few coordinates.
	leastSpare, mostSpare = 0.01, 0.5
	// spareTries bounds the search for an action that is new.
	spareTries = 50
)

// ask evaluates actions, and shows each result to the members that learn from all.
func (s *Search) ask(actions ...[]float64) ([]float64, error) {
	all, err := s.Pool.Ask(actions...)
	for i, reply := range all {
		s.share(pool.Result{Job: pool.Job{Action: actions[i]}, Reply: reply})
	}
	return pool.Rewards(all), err
}

func (s *Search) share(r pool.Result) {
	s.showGuide(r)
	s.showStructure(r)
}

// stray takes a result that no method is waiting for. Among outliers one reply means nothing.
func (s *Search) stray(r pool.Result) {
	if s.share(r); s.Replies.Kind == replies.Outliers {
		return
	}
	if s.book(r); len(s.whole.Free()) <= mostModelled || s.Mixed != nil {
		s.Strays = append(s.Strays[max(0, len(s.Strays)-objective.Memory):], r)
	}
	if s.Record.Action != nil && !r.Failed() && &s.Record.Action[0] == &r.Action[0] {
		s.Found = s.Record
	}
}

// launch evaluates jobs that next gives, as strays: one for each free worker, or else one round.
func (s *Search) launch(next func() pool.Job) error {
	if s.Pool.Loose() {
		return s.Pool.Launch(next)
	}
	var jobs []pool.Job
	var actions [][]float64
	for range max(s.Probes, 1) {
		job := next()
		if job.Action == nil {
			break
		}
		jobs, actions = append(jobs, job), append(actions, job.Action)
	}
	if jobs == nil {
		return nil
	}
	all, err := s.Pool.Ask(actions...)
	for i, reply := range all {
		s.stray(pool.Result{Job: jobs[i], Reply: reply})
	}
	return err
}

// taken reports whether an action has been evaluated, or is under way.
func (s *Search) taken(action []float64) bool {
	return !s.noisy() && s.Replies.Seen(action) || slices.ContainsFunc(s.Pool.Pending(), func(j pool.Job) bool { return slices.Equal(j.Action, action) })
}

// spare returns an action for a worker that the methods leave idle. It goes on along the last
// gain, or moves a few coordinates of the best point, as dynamically dimensioned search does
// (Tolson and Shoemaker, 2007). The models learn from it, and the search moves there if it is the best.
func (s *Search) spare() []float64 {
	space, free, best := s.whole, s.whole.Free(), s.Record.Action
	if v := s.Structure; v != nil && v.Best.Action != nil {
		best = v.Best.Action
	} else if best == nil {
		best = s.Domain.Start
	}
	centre := space.Point(best)
	for try := 0; try < spareTries && len(free) > 0; try++ {
		point := slices.Clone(centre)
		size, sure := leastSpare*math.Pow(mostSpare/leastSpare, s.Random.Float64()), free[s.Random.IntN(len(free))]
		if s.Behind != nil && try == 0 && s.Random.IntN(2) == 0 {
			stride := domain.Moved(centre, -1, space.Point(s.Behind))
			floats.AddScaled(point, 2*s.Random.Float64()-0.5, stride)
			size *= floats.Norm(stride, math.Inf(1))
		}
		for _, i := range free {
			if i != sure && s.Random.IntN(len(free)) > 1 {
				continue
			}
			if step := s.Random.NormFloat64(); s.Domain.Integer[i] {
				point[i] = space.Stepped(i, point[i]+size*step, int(math.Copysign(1, step))*(1+s.Random.IntN(1+try)))
			} else {
				point[i] += size * step
			}
		}
		space.Project(point)
		if action := s.admissible(space.Action(point)); action != nil && !s.taken(action) {
			return action
		}
	}
	return nil
}

// collect moves the strays that lie in a subspace to its history.
func (s *Search) collect(space *domain.Space, v *subspace) {
	s.Strays = slices.DeleteFunc(s.Strays, func(r pool.Result) bool {
		part := v.partOf(space, r.Job)
		if part != nil {
			v.History.Add(objective.Trial{Point: part, Cost: cost(space, v.extend(part), r.Reward)})
			v.Recent = append(v.Recent[max(0, len(v.Recent)-digitsWindow):], r.Reward)
		}
		return part != nil
	})
}

// loosen lets a method start trials while others are under way.
func (s *Search) loosen(o *objective.Objective, space *domain.Space, v *subspace) {
	o.Width = max(o.Width, s.Pool.Workers)
	o.Pending = func() (parts [][]float64) {
		for _, job := range s.Pool.Pending() {
			if part := v.partOf(space, job); part != nil {
				parts = append(parts, part)
			}
		}
		return parts
	}
	o.Launch = func(next func() []float64) error {
		defer s.collect(space, v)
		return s.Pool.Launch(func() pool.Job {
			part := next()
			if part == nil {
				return pool.Job{}
			}
			job := pool.Job{Action: space.Action(v.extend(part)), Point: part}
			if reward, seen := s.Replies.Reward(job.Action); seen && !s.noisy() {
				s.Strays = append(s.Strays, pool.Result{Job: job, Reply: pool.Reply{Reward: reward}})
				return pool.Job{}
			}
			return job
		})
	}
}
