package train_test

import (
	"context"
	"fmt"
	"log"

	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/train"
)

func Example() {
	data, err := train.Read("../../examples/diabetes/diabetes.csv", train.ReadSettings{Targets: []string{"progression"}})
	if err != nil {
		log.Fatal(err)
	}
	net := nets.Net{Hidden: []int{32}, Activation: nets.SiLU, Bias: true}
	result, err := train.Fit(context.Background(), net, data, train.Settings{})
	if err != nil {
		log.Fatal(err)
	}
	predictions, err := train.Evaluate(context.Background(), result.Model, data, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s, R^2 %.1f, gradients %v\n", result.Stopped, predictions.Scores[0].R2, predictions.Gradient.Shape())
	// Output: converged, R^2 0.5, gradients (442, 10)
}
