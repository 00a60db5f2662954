package main

import (
	"fmt"

	"github.com/violin/violin/engine"
)

// openDevice returns the back end that --device names. work is about the number of
// floating-point operations in one training step, which tells auto whether a GPU pays.
func (c *console) openDevice(spec string, work float64) (*engine.Backend, error) {
	if _ = work; spec != "auto" && spec != "cpu" {
		return nil, badInput(fmt.Errorf("--device %s is not available in this build", spec))
	}
	return engine.CPU(engine.CPUSettings{})
}
