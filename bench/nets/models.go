package main

import (
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/nn"
)

// classes is the number of an image's or a pixel's labels.
const classes = 10

// images adds an input of bytes, and scales it to [-1, 1).
func images(g *expr.Graph, rows, side int) expr.Value {
	return g.Integers("images", rows, 3, side, side).Div(128).Sub(1)
}

func convNorm(s nn.Scope, x expr.Value, filters, size, stride, groups int) expr.Value {
	return nn.BatchNorm(s.In("bn"), nn.Conv(s.In("conv"), x, filters, size, nn.Stride(stride), nn.Pad(size/2), nn.Groups(groups), nn.NoBias))
}

func invertedResidual(s nn.Scope, x expr.Value, expansion, filters, stride int) expr.Value {
	h, wide := x, expansion*x.Len(1)
	if expansion > 1 {
		h = convNorm(s.In("expand"), h, wide, 1, 1, 1).Clamp(0, 6)
	}
	h = convNorm(s.In("depthwise"), h, wide, 3, stride, wide).Clamp(0, 6)
	if h = convNorm(s.In("project"), h, filters, 1, 1, 1); stride == 1 && filters == x.Len(1) {
		return h.Add(x)
	}
	return h
}

// mobileNet is MobileNetV2 (Sandler et al., 2018) with the first two strides left out, as is usual
// for CIFAR. Its widths are so many percent of the paper's.
func mobileNet(side, percent int) (*engine.Model, error) {
	g := expr.New(tensor.Float32)
	s, rows, blocks := nn.Root(g), g.Axis("rows"), 0
	scaled := func(filters int) int { return max(filters*percent/100, 1) }
	x := convNorm(s.In("stem"), images(g, rows, side), scaled(32), 3, 1, 1).Clamp(0, 6)
	for _, stage := range []struct{ expansion, filters, repeats, stride int }{
		{1, 16, 1, 1}, {6, 24, 2, 1}, {6, 32, 3, 2}, {6, 64, 4, 2}, {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1},
	} {
		for range stage.repeats {
			x = invertedResidual(s.In("blocks").At(blocks), x, stage.expansion, scaled(stage.filters), stage.stride)
			blocks, stage.stride = blocks+1, 1
		}
	}
	x = convNorm(s.In("last"), x, scaled(1280), 1, 1, 1).Clamp(0, 6)
	logits := nn.Linear(s.In("head"), nn.GlobalAvgPool(x), classes)
	return g.Model(expr.Outputs{"loss": nn.CrossEntropy(logits, g.Integers("labels", rows)).Mean()})
}

func doubleConv(s nn.Scope, x expr.Value, filters int) expr.Value {
	return convNorm(s.At(1), convNorm(s.At(0), x, filters, 3, 1, 1).ReLU(), filters, 3, 1, 1).ReLU()
}

// uLevel is a level of a U-Net, with all those below it.
func uLevel(s nn.Scope, x expr.Value, filters, below int) expr.Value {
	if x = doubleConv(s.In("down"), x, filters); below == 0 {
		return x
	}
	coarse := uLevel(s.In("inner"), nn.MaxPool(x, 2), 2*filters, below-1)
	return doubleConv(s.In("up"), expr.Concat(1, x, nn.ConvTranspose(s.In("grow"), coarse, filters, 2, nn.Stride(2))), filters)
}

// uNet (Ronneberger et al., 2015) labels each pixel. It has padding and BatchNorm, as is usual today.
func uNet(side, filters, poolings int) (*engine.Model, error) {
	g := expr.New(tensor.Float32)
	s, rows := nn.Root(g), g.Axis("rows")
	logits := nn.Conv(s.In("head"), uLevel(s, images(g, rows, side), filters, poolings), classes, 1)
	return g.Model(expr.Outputs{"loss": nn.CrossEntropy(logits.MoveAxis(1, -1), g.Integers("labels", rows, side, side)).Mean()})
}

// lstm predicts each byte of a text from those before it.
func lstm(layers, width, steps int) (*engine.Model, error) {
	g := expr.New(tensor.Float32)
	s, rows := nn.Root(g), g.Axis("rows")
	states, _ := nn.LSTM(s.In("lstm"), nn.Embedding(s.In("bytes"), g.Integers("text", rows, steps), 256, width), width, nn.Layers(layers))
	return g.Model(expr.Outputs{"loss": nn.CrossEntropy(nn.Linear(s.In("head"), states, 256), g.Integers("following", rows, steps)).Mean()})
}
