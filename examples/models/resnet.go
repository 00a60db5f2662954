package models

import (
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/nn"
)

func convNorm(s nn.Scope, x expr.Value, filters, size, stride int) expr.Value {
	return nn.BatchNorm(s.In("bn"), nn.Conv(s.In("conv"), x, filters, size, nn.Stride(stride), nn.Pad(size/2), nn.NoBias))
}

// ResNet is that of He et al. (2016) for images of 32 x 32 bytes. Three blocks to a stage make ResNet-20.
func ResNet(blocks, classes int) (*engine.Model, error) {
	g := expr.New(tensor.Float32)
	s, rows := nn.Root(g), g.Axis("rows")
	x := convNorm(s.In("stem"), g.Integers("images", rows, 3, 32, 32).Div(128).Sub(1), 16, 3, 1).ReLU()
	for i := range 3 * blocks {
		s, filters, stride, shortcut := s.In("blocks").At(i), 16<<(i/blocks), 1, x
		if filters != x.Len(1) {
			stride, shortcut = 2, convNorm(s.In("shortcut"), x, filters, 1, 2)
		}
		x = convNorm(s.At(1), convNorm(s.At(0), x, filters, 3, stride).ReLU(), filters, 3, 1).Add(shortcut).ReLU()
	}
	logits, labels := nn.Linear(s.In("head"), nn.GlobalAvgPool(x), classes), g.Integers("labels", rows)
	return g.Model(expr.Outputs{"logits": logits, "loss": nn.CrossEntropy(logits, labels).Mean(), "accuracy": logits.ArgMax(-1).Equal(labels).Mean()})
}
