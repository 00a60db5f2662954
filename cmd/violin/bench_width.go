package main

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"

	"github.com/violin/violin/bench/measure"
	"github.com/violin/violin/internal/file/chart"
	"github.com/violin/violin/internal/file/table"
	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/nets/learn"
)

type widthReport struct {
	benchSetting
	measure.Ceiling
	Widths []widthSpeed `json:"widths"`
}

type widthSpeed struct {
	Width int `json:"width"`
	measure.Speed
	ShareOfPeak float64 `json:"share_of_peak"`
}

func benchWidthCommand() *cobra.Command {
	var f benchFlags
	var widths []int
	cmd := &cobra.Command{
		Use: "width", Short: "Measure throughput and memory as a net widens, beside the machine's ceilings", Args: cobra.NoArgs,
		Example: "  violin bench width --out widths\n  violin bench width --dim 1024 --batch 64 --widths 1000,10000",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if len(widths) == 0 || slices.Min(widths) < 1 {
				return badInput(fmt.Errorf("--widths must each be at least 1, not %v", widths))
			}
			slices.Sort(widths)
			c := newConsole(cmd)
			f.Net.Hidden = widths[len(widths)-1:]
			setting, err := f.open(c)
			if err != nil {
				return err
			}
			report := widthReport{benchSetting: setting}
			c.startBar(len(widths))
			report.Ceiling, err = measure.Ceilings(cmd.Context(), f.Case)
			for i := 0; err == nil && i < len(widths); i++ {
				c.progress(i, fmt.Sprint("width ", widths[i]))
				debug.FreeOSMemory() // so that the last width's arrays do not count against this one
				var speed measure.Speed
				f.Net.Hidden = widths[i : i+1]
				if speed, err = measure.StepSpeed(cmd.Context(), f.Case, learn.Adam); err == nil {
					report.Widths = append(report.Widths, widthSpeed{widths[i], speed, speed.GFLOPS / report.GFLOPS})
				}
			}
			if c.stopBar(); report.Widths == nil {
				return err
			}
			return errors.Join(err, widthOutput(report).deliver(c, &f))
		},
	}
	f.add(cmd, 0, 64)
	cmd.Flags().IntSliceVar(&widths, "widths", []int{64, 256, 1024, 4096, 16384, 65536, 262144}, "the widths to time")
	return cmd
}

func widthOutput(r widthReport) benchOutput[widthReport] {
	o := benchOutput[widthReport]{
		name: "width", report: r,
		text: [][]string{{r.String()}, {fmt.Sprintf("ceilings: %.0f GFLOP/s and %.0f GB/s", r.GFLOPS, r.Bandwidth)}, {"width", "step", "GFLOP/s", "of peak", "memory"}},
		csv:  [][]string{{"width", "seconds_per_step", "gflops", "share_of_peak", "device_bytes"}},
	}
	step, peak := chart.Series{Name: "step", Marks: true}, chart.Series{Name: "measured peak"}
	for _, w := range r.Widths {
		o.text = append(o.text, []string{fmt.Sprint(w.Width), formatSeconds(w.Seconds), fmt.Sprintf("%.0f", w.GFLOPS), fmt.Sprintf("%.0f%%", 100*w.ShareOfPeak), hostmem.Format(w.Bytes)})
		o.csv = append(o.csv, table.Cells(float64(w.Width), w.Seconds, w.GFLOPS, w.ShareOfPeak, float64(w.Bytes)))
		step.Add(float64(w.Width), w.GFLOPS)
		peak.Add(float64(w.Width), r.GFLOPS)
	}
	o.plot = &chart.Chart{Title: r.String(), X: "width", Y: "GFLOP/s", LogX: true, Series: []chart.Series{step, peak}}
	return o
}
