package main

import (
	"fmt"
	"log"
	"regexp"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/violin/violin/cuda"
	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/sys/hostmem"
)

// gpuWork is the size of a step from which a GPU should gain. A step's launches take
// about a tenth of a millisecond, in which a CPU does a fraction of this.
const gpuWork = 1e8

var cudaSpec = regexp.MustCompile(`^cuda(?::([0-9]{1,9}))?(\+tf32|\+bf16)?$`)

var precisions = map[string]cuda.Precision{"": cuda.Float32, "+tf32": cuda.TF32, "+bf16": cuda.BFloat16}

// openDevice returns the back end that --device names. work is about the number of
// floating-point operations in one training step, which tells auto whether a GPU pays.
func (c *console) openDevice(spec string, work float64) (*engine.Backend, error) {
	own, err := c.ownDevice(spec, work/float64(c.ranks.Size()))
	if err != nil {
		return nil, err
	}
	if own == nil && c.ranks == nil {
		return engine.CPU(engine.CPUSettings{})
	}
	return c.share(own)
}

// ownCard returns the index of this rank's GPU.
func (c *console) ownCard() int {
	if c.ranks == nil {
		return 0
	}
	cards, _ := cuda.Cards() // opening the first gives the reason why there is none
	return c.ranks.LocalRank() % max(len(cards), 1)
}

// ownDevice returns nil for the CPU.
func (c *console) ownDevice(spec string, work float64) (*engine.Backend, error) {
	switch parts := cudaSpec.FindStringSubmatch(spec); {
	case parts != nil:
		index, err := strconv.Atoi(parts[1])
		if err != nil { // the pattern admits only digits, or none
			index = c.ownCard()
		}
		backend, err := openCard(cuda.Settings{Index: index, Precision: precisions[parts[2]]})
		if err != nil {
			return nil, badInput(fmt.Errorf("--device %s: %w", spec, err))
		}
		return backend, nil
	case spec == "auto" && cuda.Built:
		backend, err := c.gpuFor(work)
		if err == nil {
			return backend, nil
		}
		c.notice("using the CPU: " + err.Error())
	case spec != "auto" && spec != "cpu":
		return nil, badInput(fmt.Errorf("--device must be auto, cpu, cuda or cuda:N, the last two alone or with +tf32 or +bf16, not %q", spec))
	}
	return nil, nil
}

// gpuFor looks at the size first, since starting the driver can take longer than a small job.
func (c *console) gpuFor(work float64) (*engine.Backend, error) {
	if work < gpuWork {
		return nil, fmt.Errorf("this job is too small to gain from a GPU (%.2g operations a step, under %.2g)", work, gpuWork)
	}
	return openCard(cuda.Settings{Index: c.ownCard()})
}

// openCard lets the back end's notices, which go to the standard logger, look like the command's own.
func openCard(settings cuda.Settings) (*engine.Backend, error) {
	log.SetFlags(0)
	return cuda.Open(settings)
}

type deviceReport struct {
	Device     string       `json:"device"`
	Usable     bool         `json:"usable"`
	Kernel     string       `json:"kernel,omitempty"`
	Name       string       `json:"name,omitempty"`
	Capability string       `json:"capability,omitempty"`
	Bytes      int64        `json:"memory_bytes,omitempty"`
	Bandwidth  int64        `json:"bytes_per_second,omitempty"`
	Reason     string       `json:"reason,omitempty"`
	Paths      []pathReport `json:"paths,omitempty"`
}

type pathReport struct {
	Name   string `json:"name"`
	On     bool   `json:"on"`
	Reason string `json:"reason,omitempty"`
}

type devicesReport struct {
	Devices []deviceReport `json:"devices"`
}

func findDevices() []deviceReport {
	var cpu *engine.Backend // the default
	found := []deviceReport{{Device: cpu.Name(), Usable: true, Kernel: cpu.Kernel()}}
	cards, err := cuda.Cards()
	if err != nil {
		return append(found, deviceReport{Device: "cuda", Reason: oneLine(err)})
	}
	for i, card := range cards {
		r := deviceReport{Device: fmt.Sprint("cuda:", i), Name: card.Name, Capability: card.Capability, Bytes: card.Memory, Bandwidth: card.Bandwidth}
		if backend, err := openCard(cuda.Settings{Index: i}); err != nil {
			r.Reason = oneLine(err)
		} else {
			r.Usable, r.Kernel = true, backend.Kernel()
			for _, path := range cuda.Paths(backend) {
				r.Paths = append(r.Paths, pathReport(path))
			}
		}
		found = append(found, r)
	}
	return found
}

func (r deviceReport) rows() [][]string {
	text := r.Kernel + " kernels"
	if !r.Usable {
		text = "not usable: " + r.Reason
	}
	if r.Name != "" {
		text = fmt.Sprintf("%s, compute capability %s, %s; %s", r.Name, r.Capability, hostmem.Format(r.Bytes), text)
	}
	rows := [][]string{{r.Device, text}}
	for _, path := range r.Paths {
		state := "on"
		if !path.On {
			state = "off: " + path.Reason
		}
		rows = append(rows, []string{"  " + path.Name, state})
	}
	return rows
}

func devicesCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "devices", Short: "List the places to train, and test each GPU", Example: "  violin devices", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, report := newConsole(cmd), devicesReport{findDevices()}
			if asJSON {
				return printJSON(c, report)
			}
			var rows [][]string
			for _, r := range report.Devices {
				rows = append(rows, r.rows()...)
			}
			return c.table(rows...)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the result as one JSON object")
	return cmd
}
