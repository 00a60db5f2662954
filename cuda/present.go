//go:build cudadrv

package cuda

import (
	"fmt"
	"os"

	"github.com/violin/violin/cuda/internal/gpu"
	"github.com/violin/violin/cuda/internal/nvidia"
	"github.com/violin/violin/internal/backend"
)

const built = true

func cards() ([]Card, error) {
	found, err := nvidia.List()
	var list []Card
	for _, info := range found {
		list = append(list, Card{info.Name, fmt.Sprintf("%d.%d", info.Major, info.Minor), info.Memory, info.Bandwidth})
	}
	return list, err
}

func open(s Settings) (backend.Device, error) {
	off, err := gpu.ParsePaths(os.Getenv(gpu.OffVariable))
	if err != nil {
		return nil, err
	}
	card, err := nvidia.Open(s.Index)
	if err != nil {
		return nil, err
	}
	precision := gpu.Precision(s.Precision)
	if card.Major < 8 {
		precision = gpu.Float32
	}
	d := gpu.New(s.Index, card, gpu.Options{Paths: gpu.AllPaths, Precision: precision})
	d.Forgo(off, gpu.OffVariable+" names it")
	switch {
	case card.Major < 8:
		d.Forgo(gpu.Tensor, "it needs compute capability 8.0")
	case precision == gpu.Float32 && !hasFastTF32(card.Info):
		d.Forgo(gpu.Tensor, "on this card it gains only with tf32 or bf16")
	}
	if off&gpu.BLAS == 0 {
		whyNot, err := card.LoadBLAS()
		if err != nil {
			return nil, err
		}
		if whyNot != "" {
			d.Forgo(gpu.BLAS, whyNot)
		}
	}
	if err := d.SelfTest(); err != nil {
		return nil, err
	}
	return d, nil
}

// hasFastTF32 reports whether three TF32 products beat one in float32. The A100, H100 and
// B200 have 7 to 15 times the rate in TF32, and cards for graphics at most twice.
func hasFastTF32(card nvidia.Info) bool { return card.Minor == 0 && card.Major <= 10 }

func paths(d backend.Device) (list []Path) {
	if device, ok := d.(*gpu.Device); ok {
		for _, p := range gpu.Path(gpu.AllPaths).Each() {
			reason := device.WhyOff(p)
			list = append(list, Path{p.String(), reason == "", reason})
		}
		if joined, reason := device.NCCL(); joined {
			list = append(list, Path{"nccl", reason == "", reason})
		}
	}
	return list
}
