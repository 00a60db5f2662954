package measure

import (
	"strings"
	"testing"

	"github.com/violin/violin/nets"
)

func TestTaylorModeTakesTheLeastProducts(t *testing.T) {
	for _, last := range []nets.Activation{"", nets.Tanh} {
		net := nets.Net{Dim: 3, Hidden: []int{4, 5, 4}, Outputs: 2, Bias: true, OutputActivation: last}
		class, err := net.Class()
		if err != nil {
			t.Fatal(err)
		}
		for k := range HighestOrder + 1 {
			f, err := class.Function().Taylor(k, 0)
			if err == nil {
				f, err = f.Select(k)
			}
			if err != nil {
				t.Fatal(err)
			}
			if got, want := strings.Count(f.String(), "= matmul"), leastCost(net, k).LeastProducts; got != want {
				t.Errorf("order %d, with the output activation %q, takes %d products; the least is %d", k, last, got, want)
			}
		}
	}
}
