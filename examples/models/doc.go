// Package models holds the models that the examples train, so that the benchmarks can time the
// very same. They are for reading and copying: like the examples, most end the program on an error.
package models

import "log"

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
