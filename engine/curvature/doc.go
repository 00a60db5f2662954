// Package curvature measures the curvature of a model's loss, in all its parameters and
// over a whole data set, without storing a matrix.
//
// [Of] and [Loss] take an [engine.Model] by name, and a [Problem] takes functions by position.
// Each gives a Hessian, Gauss-Newton or Fisher matrix as an [Operator], which has eigenpairs, a
// spectral density, a trace, a diagonal and damped solves. The data streams through in
// batches, so memory depends on the batch and not on the number of rows.
//
// [Operator.Track] follows the top of the spectrum while a model trains. [PerExample] gives the norms and the clipped
// sum of each row's gradient, and [NTK] and [NTKMatrix] the empirical neural tangent kernel.
//
// A vector is an [engine.Array] on the operator's back end, in the model's precision. It
// holds the elements of every parameter, one parameter after another. No call changes a vector
// that it is given. Those that a call returns are the caller's to close, and outlive the operator.
package curvature
