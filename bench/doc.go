// Package bench holds the Go benchmarks. Its folders hold the comparisons with
// other libraries.
package bench
