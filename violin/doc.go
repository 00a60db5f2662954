// Package violin maximises an expensive reward in few queries. Its parameters may be real
// numbers, integers or choices, and its replies may be noisy.
//
// [Maximize] does the whole job for a Go function. Beneath it, an [Optimizer]
// hands out queries with Ask and takes their results with Tell. [Solve] and TellReply take
// replies with residuals or constraints, and [Settings].Class a model of the reward.
//
// With a Learner in the [Settings], the method is Algorithm 1 of Dong, Yang and Ma,
// "Provable Model-based Nonlinear Bandit and Reinforcement Learning: Shelve
// Optimism, Embrace Virtual Curvature" (NeurIPS 2021). Without one it is a portfolio
// of methods on sparse, additive, quadratic and Gaussian-process models, which is the
// better default for a reward of unknown form.
package violin
