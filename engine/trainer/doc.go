// Package trainer minimises a scalar output of an [engine.Model], or of any [engine.Function].
// [For] takes a model by name, and [Trainer.Fit] runs a whole loop.
//
// One step is one compiled program: the loss, its gradient and the update, which is
// fused into the matrix product that feeds it. The parameters and the optimiser's state
// stay on the back end. A steady step copies nothing, allocates nothing and does not
// wait for a GPU. One whose loss or gradient is not finite changes nothing, and is reported.
//
// The function that [New] takes has the parameters first and then the batch. Its first output
// is minimised, and further outputs are only reported. A loss may hold derivative terms of
// any order. A trainer serves one goroutine at a time.
package trainer
