// Package trainer minimises any scalar [engine.Function] of parameters and a batch.
//
// One step is one compiled program: the loss, its gradient and the update, which is
// fused into the matrix product that feeds it. The parameters and the optimiser's state
// stay on the back end. A steady step copies nothing, allocates nothing and does not
// wait for a GPU. One whose loss or gradient is not finite changes nothing, and is reported.
//
// The loss takes the parameters first and then the batch. Its first output is minimised,
// and may hold derivative terms of any order; further outputs are only reported. A
// trainer serves one goroutine at a time.
package trainer
