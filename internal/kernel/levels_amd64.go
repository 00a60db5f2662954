//go:build !purego

package kernel

import (
	"slices"

	"golang.org/x/sys/cpu"
)

func vectorLevels() []string {
	x := &cpu.X86
	switch {
	case !x.HasAVX2 || !x.HasFMA:
		return nil
	case x.HasAVX512F && x.HasAVX512DQ && x.HasAVX512VL && x.HasBMI2:
		return []string{AVX512, AVX2}
	}
	return []string{AVX2}
}

// useVectors puts the generated kernels of a level into s, if they can run here.
func useVectors(s *Set, level string) bool {
	switch {
	case !slices.Contains(vectorLevels(), level):
		return false
	case level == AVX512 && s.Size == 4:
		useAVX512F32(s)
	case level == AVX512:
		useAVX512F64(s)
	case s.Size == 4:
		useAVX2F32(s)
	default:
		useAVX2F64(s)
	}
	return true
}
