// Package rl learns a control policy from a handful of real episodes.
//
// [Learn] follows Algorithm 2 of Dong, Yang and Ma, "Provable Model-based Nonlinear Bandit
// and Reinforcement Learning: Shelve Optimism, Embrace Virtual Curvature" (NeurIPS
// 2021). It fits models of an [Environment], and improves a policy by differentiating
// its return through them. With [Settings.Policy] it is that algorithm. The default adds short
// rollouts, a learned value and learned exploration. [Evaluate] measures the result, and [Reinforce] is a
// baseline that uses no model.
//
// [Return] gives the derivatives themselves, and [Plan] the planner alone.
// [Example], [LQR] and [Pendulum] are built-in tasks.
package rl
