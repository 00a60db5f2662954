package kernels_test

import (
	"regexp"
	"strconv"
	"testing"
	"unsafe"

	"github.com/violin/violin/cuda/internal/kernels"
)

// The driver cannot know what we pass, so each kernel's parameter list is held to Go's struct.
func TestLaunchArgumentsMatchThePTX(t *testing.T) {
	type launch struct{ bytes, threads int }
	declared := map[string]launch{}
	entry := regexp.MustCompile(`\.entry (\w+)\(\s*\.param \.align 8 \.b8 \w+\[(\d+)\]\s*\)\s*\.maxntid (\d+), 1, 1`)
	for _, match := range entry.FindAllStringSubmatch(kernels.PTX, -1) {
		bytes, _ := strconv.Atoi(match[2]) // the pattern admits only digits
		threads, _ := strconv.Atoi(match[3])
		declared[match[1]] = launch{bytes, threads}
	}
	for _, size := range []int{4, 8} {
		small, large := kernels.Tilings(size)
		for kernel, want := range [kernels.Count]launch{
			kernels.Fused:        {int(unsafe.Sizeof(kernels.FusedArgs{})), kernels.FusedWarps * kernels.Warp},
			kernels.Combine:      {int(unsafe.Sizeof(kernels.CombineArgs{})), kernels.BlockSize},
			kernels.Copy:         {int(unsafe.Sizeof(kernels.CopyArgs{})), kernels.BlockSize},
			kernels.Threshold:    {int(unsafe.Sizeof(kernels.ThresholdArgs{})), kernels.MaxThreads},
			kernels.ProductSmall: {int(unsafe.Sizeof(kernels.ProductArgs{})), small.Threads},
			kernels.ProductLarge: {int(unsafe.Sizeof(kernels.ProductArgs{})), large.Threads},
		} {
			if name := kernels.Kernel(kernel).Name(size); declared[name] != want {
				t.Errorf("%s is declared with %+v, and launched with %+v", name, declared[name], want)
			}
		}
	}
}
