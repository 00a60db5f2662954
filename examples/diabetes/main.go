// Command diabetes is a reward program for violin optimize: the cross-validated R^2
// of a ridge regression that has a separate penalty for each of its 65 features.
//
// The data is the diabetes set of Efron, Hastie, Johnstone and Tibshirani, "Least
// Angle Regression" (2004), as scikit-learn distributes it.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
)

func main() {
	if err := serve(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "diabetes:", err)
		os.Exit(1)
	}
}

// serve answers each line that holds a JSON array with a line that holds the reward.
func serve(in io.Reader, out io.Writer) error {
	regression, err := newRegression()
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		var action []float64
		if err := json.Unmarshal(lines.Bytes(), &action); err != nil {
			return err
		}
		if len(action) != features {
			return fmt.Errorf("an action needs %d numbers, not %d", features, len(action))
		}
		if _, err := fmt.Fprintln(out, regression.score(action)); err != nil {
			return err
		}
	}
	return lines.Err()
}
