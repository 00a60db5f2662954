package gorgon_test

import (
	"testing"

	"github.com/violin/violin/internal/conformance"
	"github.com/violin/violin/internal/gorgon"
)

func TestConformance(t *testing.T) {
	effort := conformance.Effort{Graphs: 24}
	if testing.Short() {
		effort.Graphs = 4
	}
	conformance.Run(t, gorgon.Device{}, effort)
}
