package params

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// items splits a list that has one item for all coordinates, or one for each.
func items(list string, dim int) ([]string, error) {
	parts := strings.Split(strings.Trim(list, "[] "), ",")
	if len(parts) != 1 && len(parts) != dim {
		return nil, fmt.Errorf("it has %d items; give one for all coordinates, or %d", len(parts), dim)
	}
	return slices.Repeat(parts, dim/len(parts)), nil
}

func parse(text string) (float64, error) {
	x, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || math.IsNaN(x) {
		return 0, fmt.Errorf("%q is not a number", text)
	}
	return x, nil
}

// Values reads one number for all coordinates, or a comma-separated one for each.
func Values(list string, dim int) ([]float64, error) {
	parts, err := items(list, dim)
	values := make([]float64, len(parts))
	for i := 0; err == nil && i < len(parts); i++ {
		values[i], err = parse(parts[i])
	}
	return values, err
}

// Bounds reads LO:HI pairs, listed as for Values. An empty side is unbounded.
func Bounds(list string, dim int) (lower, upper []float64, err error) {
	parts, err := items(list, dim)
	if err != nil {
		return nil, nil, err
	}
	for _, part := range parts {
		sides, pair := strings.Split(part, ":"), [2]float64{math.Inf(-1), math.Inf(1)}
		if len(sides) != 2 {
			return nil, nil, fmt.Errorf("%q is not a pair LO:HI", part)
		}
		for i, side := range sides {
			if strings.TrimSpace(side) == "" {
				continue
			}
			if pair[i], err = parse(side); err != nil {
				return nil, nil, err
			}
		}
		lower, upper = append(lower, pair[0]), append(upper, pair[1])
	}
	return lower, upper, nil
}
