// Package violin maximises an expensive, deterministic reward in few queries.
//
// [Maximize] does the whole job for a Go function. Beneath it, an [Optimizer]
// hands out queries with Ask and takes their results with Tell.
//
// With a Learner in the [Settings], the method is Algorithm 1 of Dong, Yang and Ma,
// "Provable Model-based Nonlinear Bandit and Reinforcement Learning: Shelve
// Optimism, Embrace Virtual Curvature" (NeurIPS 2021). Without one it chooses its
// own models, which is the better default for a reward of unknown form.
package violin
