package measure

import (
	"context"
	"slices"

	"github.com/violin/violin/nets"
)

// HighestOrder is the last that [OrderCosts] measures.
const HighestOrder = 6

// OrderCost is what one derivative along a direction takes, for a whole batch.
type OrderCost struct {
	Order   int     `json:"order"`
	Seconds float64 `json:"seconds"`
	Bytes   int64   `json:"device_bytes"`
	// TimeRatio is the time as a multiple of the value's.
	TimeRatio float64 `json:"time_ratio"`
	// LeastProducts counts the products with a layer's weights that a smooth activation needs,
	// and LeastRatio is their operations as a multiple of the value's.
	LeastProducts int     `json:"least_products"`
	LeastRatio    float64 `json:"least_ratio"`
}

// OrderCosts measures the value, which has order 0, and each derivative along a direction in the
// input. They are taken at the given weights, or at random ones if those are nil.
func OrderCosts(ctx context.Context, c Case, weights [][]float64) ([]OrderCost, error) {
	if err := c.Check(); err != nil {
		return nil, err
	}
	class, err := c.Net.Class()
	if err != nil {
		return nil, err
	}
	value, err := class.Function().Batch(0)
	if err != nil {
		return nil, err
	}
	series, err := value.Taylor(HighestOrder, 0)
	if err != nil {
		return nil, err
	}
	costs, repeats := make([]OrderCost, HighestOrder+1), make([]Repeat, HighestOrder+1)
	for k := range costs {
		f, err := series.Select(k)
		if err != nil {
			return nil, err
		}
		j, err := c.job(nets.Model{Class: class, Values: weights}, quantity{}, f)
		if err != nil {
			return nil, err
		}
		defer j.free()
		costs[k], repeats[k] = leastCost(c.Net, k), j.repeat
		costs[k].Bytes = j.bytes
	}
	const block = 0.01 // seconds, short since there are many of these jobs
	seconds, err := secondsInBlocks(ctx, nil, block, repeats)
	for k, s := range seconds {
		costs[k].Seconds, costs[k].TimeRatio = s, s/seconds[0]
	}
	return costs, err
}

// leastCost counts products. The first layer takes the point and the direction, a later one
// every derivative up to the order, and a last one with no activation only the highest.
func leastCost(net nets.Net, order int) OrderCost {
	sizes := slices.Concat([]int{net.Dim}, net.Hidden, []int{max(1, net.Outputs)})
	cost, forward := OrderCost{Order: order}, 0.0
	for i, width := range sizes[1:] {
		products, weights := order+1, float64(sizes[i])*float64(width)
		switch {
		case i == 0:
			products = min(products, 2)
		case i == len(net.Hidden) && (net.OutputActivation == "" || net.OutputActivation == nets.NoActivation):
			products = 1
		}
		cost.LeastProducts, cost.LeastRatio, forward = cost.LeastProducts+products, cost.LeastRatio+float64(products)*weights, forward+weights
	}
	cost.LeastRatio /= forward
	return cost
}
