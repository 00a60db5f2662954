//go:build !cudadrv

package cuda_test

import (
	"strings"
	"testing"

	"github.com/violin/violin/cuda"
)

func TestThePlainBuildSaysHowToGetTheBackEnd(t *testing.T) {
	_, listing := cuda.Cards()
	_, opening := cuda.Open(cuda.Settings{})
	for _, err := range []error{listing, opening} {
		if err == nil || !strings.Contains(err.Error(), "make cuda") {
			t.Errorf("got %v", err)
		}
	}
}
