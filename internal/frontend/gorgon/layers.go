package gorgon

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/violin/violin/internal/compiler/ir"
)

// layer returns the value of an op of a neural net, or nil if n is none.
func (im *importer) layer(n *gorgonia.Node, op attributes, in []*ir.Node) *ir.Node {
	switch typeName(n) {
	case "im2colOp":
		return im.patches(in[0], im.convWindow(op, in[0]))
	case "maxPoolOp":
		return im.MaxPool(in[0], im.poolWindow(op, in[0]))
	case "avgPoolOp":
		return im.averagePool(in[0], im.poolWindow(op, in[0]))
	case "globalAveragePoolOp":
		return im.MeanAxes(in[0], 2, 3)
	case "upsampleOp":
		s, scale := in[0].Shape, ir.Dim(op.number("stride")+1)
		return im.Broadcast(im.Reshape(in[0], ir.Shape{s[:3].Size(), 1, s[3], 1}), ir.Shape{s[:3].Size(), scale, s[3], scale})
	case "BatchNormOp":
		return im.batchNorm(n.Op().(*gorgonia.BatchNormOp), op, in[0])
	case "GroupNormOp":
		return im.groupNorm(in[0], ir.Dim(op.number("numGroups")), op.real("epsilon"))
	case "dropoutOp":
		if !op.flag("isTraining") {
			return in[0]
		}
		return im.dropout(in[0], op.real("probability"), int(n.ID()))
	case "randomOp":
		return distributionOf(op).Draw(im.Builder, shapeOf(n), int(n.ID()))
	case "byIndicesOp":
		return im.Take(in[0], op.number("axis"), in[1])
	case "sparsemaxOp":
		return im.sparsemax(in[0], op.number("axis"))
	case "diagFlatOp":
		size := in[0].Shape.Size()
		return im.Pad(im.Reshape(in[0], ir.Shape{size}), 0, 0, int(size)+1, size*size)
	}
	return nil
}

// unfolded returns the Im2Col node under n, if n is the product in a Conv2d: that
// of an image's patches, one in each row, with the transpose of a filter.
func (im *importer) unfolded(n *gorgonia.Node) *gorgonia.Node {
	if typeName(n) != "linAlgBinOp" || attributesOf(n).flag("transA") || !attributesOf(n).flag("transB") {
		return nil
	}
	rows := children(n)[0]
	if typeName(rows) != "reshapeOp" || len(rows.Shape()) != 2 || im.isInput(rows) {
		return nil
	}
	if patches := children(rows)[0]; typeName(patches) == "im2colOp" && patches.Shape()[3] == rows.Shape()[1] && !im.isInput(patches) {
		return patches
	}
	return nil
}

// convolution gives that product without the patches. The transpose cancels Conv2d's own.
func (im *importer) convolution(patches *gorgonia.Node, image, filter *ir.Node) *ir.Node {
	w := im.convWindow(attributesOf(patches), image)
	filter = im.Reshape(filter, slices.Concat(ir.Shape{1, filter.Shape[0], image.Shape[1]}, ir.ShapeOf(w.Size[:]...)))
	result := im.Convolve(ir.Conv, im.Reshape(image, image.Shape.Prepend(1)), filter, w)
	if im.Err() != nil {
		return result
	}
	return im.MoveAxis(im.Reshape(result, result.Shape[1:]), 1, 3)
}

func (im *importer) convWindow(op attributes, image *ir.Node) ir.Window {
	pad := op.pair("padH", "padW")
	return im.window(op, image, pad, pad, op.pair("dilationH", "dilationW"))
}

// poolWindow follows Gorgonia's machine, which puts what it calls the south and
// east padding before the image.
func (im *importer) poolWindow(op attributes, image *ir.Node) ir.Window {
	return im.window(op, image, op.pair("padSouth", "padEast"), op.pair("padNorth", "padWest"), [2]int{1, 1})
}

func (im *importer) window(op attributes, image *ir.Node, pad, farPad, dilation [2]int) ir.Window {
	w, err := ir.Window{
		Image: [2]int(image.Shape[2:].At(1)), Size: op.pair("h", "w"), Stride: op.pair("strideH", "strideW"), Pad: pad, Dilation: dilation,
	}.Fit(farPad)
	if err != nil {
		im.Fail(err)
	}
	return w
}

// patches unfolds images to (batch, height, width, channels x taps).
func (im *importer) patches(images *ir.Node, w ir.Window) *ir.Node {
	// A tap's place in the padded image is a sum of four terms, so no table of them all is needed yet.
	padded, places, pitch := images, im.Scalar(0), 1
	for axis := 1; axis >= 0; axis-- {
		length := max(w.Pad[axis]+w.Image[axis], (w.Result[axis]-1)*w.Stride[axis]+(w.Size[axis]-1)*w.Dilation[axis]+1)
		padded = im.Pad(padded, 2+axis, w.Pad[axis], 1, ir.Dim(length))
		places = im.Add(places, im.Add(im.multiples(w.Stride[axis]*pitch, w.Result[axis], axis), im.multiples(w.Dilation[axis]*pitch, w.Size[axis], 2+axis)))
		pitch *= length
	}
	results, taps := w.Result[0]*w.Result[1], w.Size[0]*w.Size[1]
	return im.MoveAxis(im.Take(im.Reshape(padded, images.Shape[:2].Append(ir.Dim(pitch))), 2, im.Reshape(places, ir.ShapeOf(results, taps))), 1, 2)
}

// multiples returns the first so many multiples of step, along one of four axes.
func (im *importer) multiples(step, count, axis int) *ir.Node {
	values := make([]float64, count)
	for i := range values {
		values[i] = float64(i * step)
	}
	return im.Const(values, ir.Ones(4).With(axis, ir.Dim(count)))
}

// averagePool divides by the size of the window, padding included. Gorgonia's
// machine divides by the width of the image, which is no average.
func (im *importer) averagePool(images *ir.Node, w ir.Window) *ir.Node {
	planes, size, result := images.Shape[:2].Size(), ir.ShapeOf(w.Size[:]...), ir.ShapeOf(w.Result[:]...)
	if w.Size == w.Stride && w.Pad == [2]int{} && w.Image == [2]int{w.Result[0] * w.Size[0], w.Result[1] * w.Size[1]} {
		return im.MeanAxes(im.Reshape(images, ir.Shape{planes * result[0], size[0], result[1], size[1]}), 1, 3)
	}
	images = im.Reshape(images, slices.Concat(ir.Shape{1, planes, 1}, images.Shape[2:]))
	return im.Div(im.Convolve(ir.Conv, images, im.Fill(1, slices.Concat(ir.Ones(3), size)), w), im.Count(size.Size()))
}

// batchNorm uses the batch's statistics in training. For inference it copies the running ones.
func (im *importer) batchNorm(norm *gorgonia.BatchNormOp, op attributes, x *ir.Node) *ir.Node {
	x = im.Reshape(x, x.Shape[:2].Append(x.Shape[2:].Size()))
	switch training := op.flag("training"); {
	case training && x.Shape[0] == 1: // Batch and package curvature would apply it to each example apart
		return im.Fail(errors.New("a BatchNorm in training mode takes its statistics from a batch, and this one has a single example; " +
			"build it on the whole batch, call its SetTraining(false) to use the running statistics, or use GroupNorm or ops.LayerNorm"))
	case training:
		return im.Normalize(x, op.real("epsilon"), 0, 2)
	}
	runningMean, runningVariance := norm.Stats()
	shape := ir.Shape{x.Shape[1], 1}
	mean, variance := im.literal(runningMean, shape), im.literal(runningVariance, shape)
	if allZero(mean) && allZero(variance) { // never set: Gorgonia's own Reset, like PyTorch, starts the variance at 1
		variance = im.Scalar(1)
	}
	return im.Div(im.Sub(x, mean), im.Apply(ir.Sqrt, im.Shift(op.real("epsilon"), variance)))
}

func allZero(constant *ir.Node) bool {
	return constant.IsFill(0) || constant.Op == ir.Const && !slices.ContainsFunc(constant.Data(), func(x float64) bool { return x != 0 })
}

func (im *importer) groupNorm(x *ir.Node, groups ir.Dim, epsilon float64) *ir.Node {
	if len(x.Shape) < 2 || groups < 1 || x.Shape[1]%groups != 0 {
		return im.Fail(fmt.Errorf("the channels of shape %v do not divide into %d groups", x.Shape, groups))
	}
	return im.Normalize(im.Reshape(x, ir.Shape{x.Shape[0] * groups, x.Shape[1:].Size() / groups}), epsilon, 1)
}

func (im *importer) dropout(x *ir.Node, probability float64, stream int) *ir.Node {
	switch {
	case !(probability >= 0 && probability <= 1):
		return im.Fail(fmt.Errorf("%v is no probability", probability))
	case probability == 0:
		return x
	case probability == 1:
		return im.Fill(0, x.Shape)
	}
	kept := im.Apply(ir.Less, im.Random(stream, x.Shape), im.Scalar(1-probability))
	return im.Apply(ir.Select, kept, im.Scale(1/(1-probability), x), im.Scalar(0))
}

// sparsemax projects onto the simplex (Martins and Astudillo, 2016). Only the
// elements within 1 of the largest can get any weight. Measured from there they
// are positive, and the projection is that onto the unit L1 ball.
func (im *importer) sparsemax(x *ir.Node, axis int) *ir.Node {
	last := len(x.Shape) - 1
	if axis < 0 {
		axis += len(x.Shape)
	}
	if x = im.MoveAxis(x, axis, last); im.Err() != nil {
		return x
	}
	positive := func(x *ir.Node) *ir.Node {
		return im.Apply(ir.Select, im.Apply(ir.LessEqual, x, im.Scalar(0)), im.Scalar(0), x)
	}
	rows := im.Reshape(x, ir.Shape{x.Shape[:last].Size(), x.Shape[last]})
	rows = positive(im.Shift(1, im.Sub(rows, im.ReduceAxes(ir.ReduceMax, rows, 1))))
	return im.MoveAxis(im.Reshape(positive(im.Sub(rows, im.Threshold(rows, 1))), x.Shape), last, axis)
}
