//go:build cudadrv

package nvidia

// #include "dnn.h"
import "C"

import (
	"github.com/violin/violin/cuda/internal/gpu"
	"github.com/violin/violin/cuda/internal/kernels"
)

// dnn is cuDNN, with the convolutions that it has been given.
type dnn struct {
	library *C.struct_violin_dnn
	chosen  []*C.struct_violin_conv
}

// LoadDNN implements gpu.Card.
func (c *Card) LoadDNN() (whyNot string, err error) {
	loaded := c.dnn.library
	if loaded == nil {
		whyNot, err = c.load(library{"cuDNN 9", "VIOLIN_CUDNN", []string{"libcudnn.so.9"}},
			func(path *C.char) *C.char { return C.violin_dnn_open(&loaded, path, handle(c.stream)) })
	}
	c.dnn.library = loaded
	return whyNot, err
}

// Choose implements gpu.Card.
func (c *Card) Choose(s gpu.ConvShape, workspace int) gpu.Algorithm {
	pair := func(x [2]int) [2]C.int { return [2]C.int{C.int(x[0]), C.int(x[1])} }
	passes := [...]C.enum_violin_pass{kernels.WritesResult: C.violin_writes_result, kernels.WritesImage: C.violin_writes_image, kernels.WritesFilter: C.violin_writes_filter}
	w, bytes := s.Window, C.size_t(workspace)
	chosen := C.violin_dnn_choose(c.dnn.library, C.struct_violin_conv_shape{
		pass: passes[s.Writes], wide: flag(s.Size == 8), tf32: flag(s.TF32),
		batch: C.int(s.Batch), groups: C.int(s.Groups), channels: C.int(s.Channels), filters: C.int(s.Filters),
		image: pair(w.Image), size: pair(w.Size), stride: pair(w.Stride), pad: pair(w.Pad), dilation: pair(w.Dilation), result: pair(w.Result),
	}, &bytes)
	if chosen == nil {
		return gpu.Algorithm{}
	}
	c.dnn.chosen = append(c.dnn.chosen, chosen)
	return gpu.Algorithm{Number: len(c.dnn.chosen), Workspace: int(bytes)}
}

func (c *Card) convolve(call gpu.Convolution) error {
	return c.complained("a convolution failed in cuDNN", C.violin_dnn_convolve(c.dnn.library, c.dnn.chosen[call.Algorithm-1],
		C.CUdeviceptr(call.Tensors[kernels.WritesImage]), C.CUdeviceptr(call.Tensors[kernels.WritesFilter]), C.CUdeviceptr(call.Tensors[kernels.WritesResult]), C.CUdeviceptr(call.Workspace)))
}
