package cuda_test

import (
	"fmt"
	"log"

	"github.com/violin/violin/cuda"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/learn"
)

func ExampleOpen() {
	backend, err := cuda.Open(cuda.Settings{})
	if err != nil {
		log.Print("training on the CPU: ", err) // which a nil back end means
	}
	class, err := nets.Net{Dim: 100, Hidden: []int{64}}.Class()
	if err != nil {
		log.Fatal(err)
	}
	learner, err := learn.NewOnline(class, learn.Settings{Backend: backend})
	if err != nil {
		log.Fatal(err)
	}
	defer learner.Close()
	fmt.Println(learner.Bytes() > 0)
	// Output: true
}
