package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/violin/violin/internal/numeric/finite"
)

// console prints results on standard output, and progress and notices on standard error.
type console struct {
	*job
	stdout, stderr io.Writer
	mutex          sync.Mutex
	bar            *progressbar.ProgressBar
	described      time.Time
}

func newConsole(cmd *cobra.Command) *console {
	return &console{job: jobOf(cmd.Context()), stdout: cmd.OutOrStdout(), stderr: cmd.ErrOrStderr()}
}

const redraw = 100 * time.Millisecond

// startBar shows a progress bar, if standard error is a terminal.
func (c *console) startBar(total int) {
	if file, isFile := c.stderr.(*os.File); isFile && term.IsTerminal(int(file.Fd())) {
		c.bar = progressbar.NewOptions(total, progressbar.OptionSetWriter(file), progressbar.OptionShowCount(),
			progressbar.OptionThrottle(redraw), progressbar.OptionClearOnFinish(), progressbar.OptionSetWidth(24))
	}
}

// progress moves the bar. A terminal that cannot be written to is no reason to stop.
func (c *console) progress(done int, status string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.bar == nil {
		return
	}
	if time.Since(c.described) > redraw {
		c.bar.Describe(status)
		c.described = time.Now()
	}
	_ = c.bar.Set(done)
}

func (c *console) stopBar() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.bar != nil {
		_, c.bar = c.bar.Clear(), nil
	}
}

// notice prints a line on standard error. Any goroutine may call it.
func (c *console) notice(text string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.bar != nil {
		_ = c.bar.Clear()
	}
	_, _ = fmt.Fprintln(c.stderr, "violin:", text)
}

// table prints rows in aligned columns.
func (c *console) table(rows ...[]string) error {
	w := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		if _, err := fmt.Fprintln(w, strings.Join(row, "\t")); err != nil {
			return err
		}
	}
	return w.Flush()
}

// printJSON prints a report as one object on one line.
func printJSON[Report any](c *console, report Report) error {
	return json.NewEncoder(c.stdout).Encode(report)
}

// number is a float that JSON shows as null when it is not finite.
type number float64

func (n number) MarshalJSON() ([]byte, error) {
	if !finite.All(float64(n)) {
		return []byte("null"), nil
	}
	return json.Marshal(float64(n))
}

func (n number) String() string { return fmt.Sprintf("%.8g", float64(n)) }

// commonFlags holds the flags that every command which computes takes.
type commonFlags struct {
	seed   uint64
	device string
	out    string
	json   bool
}

// add registers them. outUsage says what --out receives.
func (f *commonFlags) add(cmd *cobra.Command, outUsage string) {
	flags := cmd.Flags()
	flags.Uint64Var(&f.seed, "seed", 0, "the same seed gives the same run")
	flags.StringVar(&f.device, "device", "auto", "where to train: auto, cpu, cuda or cuda:N; cuda+tf32 allows TF32")
	flags.StringVar(&f.out, "out", "", outUsage)
	flags.BoolVar(&f.json, "json", false, "print the result as one JSON object")
}
