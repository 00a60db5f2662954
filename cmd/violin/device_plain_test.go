//go:build !cudadrv

package main

import (
	"strings"
	"testing"
)

func TestDevicesOfThePlainBuild(t *testing.T) {
	invoke(t, tinyRun+"cuda").refused(t, exitBadInput, "make cuda")
	if o := invoke(t, tinyRun+"auto"); decode[searchReport](t, o, 0).Device != "cpu" || strings.Contains(o.stderr, "CPU") {
		t.Errorf("auto gave %+v", o)
	}
	found := decode[devicesReport](t, invoke(t, "devices --json"), 0).Devices
	if len(found) != 2 || !found[0].Usable || found[1].Usable || !strings.Contains(found[1].Reason, "make cuda") {
		t.Errorf("found %+v", found)
	}
}
