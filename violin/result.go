package violin

import (
	"math"

	"github.com/violin/violin/nets"
)

// Query asks for the reward at an action.
type Query struct {
	// ID numbers the queries from 1.
	ID int
	// Round numbers the sets of queries that do not depend on one another, from 1.
	Round  int
	Action []float64
}

// Observation is a query with its result.
type Observation struct {
	Query
	// Reward is as the reward function gave it, without the penalty. It is NaN if
	// the evaluation failed.
	Reward float64
	// These are the rest of its [Reply].
	Residuals, Inequalities, Equalities []float64
	// Violation is the most by which it breaks a constraint, and Infeasible says that this
	// exceeds the tolerance. They are set only for an Observer.
	Violation  float64
	Infeasible bool
}

// Status says why a run stopped.
type Status string

// The statuses.
const (
	Running     Status = "running"
	OutOfBudget Status = "budget"
	Reached     Status = "reached"   // the reward to stop at
	Converged   Status = "converged" // neither further searching nor a move of any one coordinate gained
	Interrupted Status = "interrupted"
	Failed      Status = "failed"
)

// Result is the state of a run.
type Result struct {
	// BestAction is the best action that was really evaluated, or nil if none was. Under
	// constraints it is the best feasible one, unless Infeasible is set.
	BestAction []float64
	// BestReward is its reward with the penalty, in the user's sign, or NaN.
	BestReward float64
	// BestReply is what it gave, without the penalty.
	BestReply Reply
	// Violation is the most by which it breaks a constraint. Infeasible says that no action has
	// kept that within the tolerance, and BestAction is then the one with the least.
	Violation  float64
	Infeasible bool
	// RecommendedAction is the action to use, or nil if none was evaluated. It is
	// BestAction unless the reward has been found noisy, when the best single reply is
	// partly luck; it is then the winner of a race of fresh replies, in which the start takes part.
	RecommendedAction []float64
	// RecommendedReward is the mean of its replies, with the penalty and in the user's
	// sign, and StandardError is that mean's. They are BestReward and 0 if no
	// noise has been found.
	RecommendedReward, StandardError float64
	// Improved is false if no action has beaten the first one, or under noise if that is
	// still recommended.
	Improved bool
	Queries  int
	Failures int
	Rounds   int
	Stopped  Status
	// Model is the Learner's mean model, in the Learner's own units, if there is one.
	Model       *nets.Model
	Certificate *Certificate
}

// emptyResult is that of a run in which no evaluation has succeeded.
func emptyResult(stopped Status) Result {
	return Result{BestReward: math.NaN(), RecommendedReward: math.NaN(), StandardError: math.NaN(), Stopped: stopped}
}
