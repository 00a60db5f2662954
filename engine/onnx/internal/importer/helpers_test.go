package importer_test

import (
	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/frontend/gorgon"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func floats(t *tensor.Dense) []float64 { return must(gorgon.FloatsOf(t)) }
