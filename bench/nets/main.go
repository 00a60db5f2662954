// Command nets is violin's side of nets.py. It also runs one case alone, with no Python:
//
//	nets time CASE [RUNS]   prints the seconds of each run, and their median
//	nets plan CASE          lists the program
//	nets profile CASE [N]   prints the time of each fused step, and the speed-up that the tasks allow on N cores (default 32)
//	nets memory CASE...     prints the bytes that each holds after a run
//	nets cases              lists the defaults
//	nets start CASE FILE    saves the case's arrays for all sides, and prints their names
//
// A case is NAME:SIZES:BATCH, or the name of a default. A name that ends in -hvp is the product of
// the parameters' Hessian with a vector, and any other is a training step with Adam.
package main

import (
	"cmp"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/violin/violin/bench/internal/serve"
	"github.com/violin/violin/engine"
)

// defaults holds each net's sizes and batch.
var defaults = []string{"resnet:3:32", "mobilenet:32,100:8", "unet:64,16,3:8", "gpt:4,128,4,128:16", "gpt-long:4,128,4,1024:2", "lstm:2,256,64:32"}

func main() {
	log.SetFlags(0)
	switch args := append(os.Args[1:], "", "", ""); args[0] {
	case "time":
		runs := 3
		if args[2] != "" {
			runs = must(strconv.Atoi(args[2]))
		}
		parse(args[1]).time(max(runs, 1))
	case "plan":
		fmt.Print(parse(args[1]).ready(0).Program)
	case "profile":
		parse(args[1]).profile(must(strconv.Atoi(cmp.Or(args[2], "32"))))
	case "memory":
		for _, spec := range os.Args[2:] {
			fmt.Printf("{\"name\": %q, \"bytes\": %d}\n", spec, parse(spec).bytes())
		}
	case "cases":
		for _, spec := range defaults {
			fmt.Printf("%s\n%s\n", spec, strings.Replace(spec, ":", "-hvp:", 1))
		}
	case "start":
		names, arrays := parse(args[1]).start()
		check(serve.Save(args[2], arrays))
		fmt.Println(strings.Join(names, "\n"))
	default:
		makers := map[string]serve.Maker{}
		for name, n := range nets {
			makers[name], makers[name+"-hvp"] = n.step, n.hvp
		}
		serve.Main(makers)
	}
}

// benchCase is a net with its sizes, and what to do with it.
type benchCase struct {
	net   net
	hvp   bool
	sizes []int
	batch int
}

func parse(spec string) (c benchCase) {
	fields := strings.Split(spec, ":")
	name, hvp := strings.CutSuffix(fields[0], "-hvp")
	at := slices.IndexFunc(defaults, func(d string) bool { return strings.HasPrefix(d, name+":") })
	if at >= 0 && len(fields) == 1 {
		fields = strings.Split(defaults[at], ":")
	}
	if at < 0 || len(fields) != 3 {
		log.Fatalf("%q is no case; give NAME[-hvp][:SIZES:BATCH], as in %s", spec, strings.Join(defaults, " "))
	}
	for size := range strings.SplitSeq(fields[1], ",") {
		c.sizes = append(c.sizes, must(strconv.Atoi(size)))
	}
	c.net, c.hvp, c.batch = nets[name], hvp, must(strconv.Atoi(fields[2]))
	return c
}

// ready returns the case's job on the CPU, after a first run, which compiles it.
func (c benchCase) ready(threads int) serve.Job {
	maker := c.net.step
	if c.hvp {
		maker = c.net.hvp
	}
	_, arrays := c.start()
	job := must(maker(c.sizes, arrays, must(engine.CPU(engine.CPUSettings{Threads: threads}))))
	check(job.Run())
	return job
}

func (c benchCase) time(runs int) {
	began := time.Now()
	job := c.ready(0)
	fmt.Printf("compilation and a first run %.2f s\n", time.Since(began).Seconds())
	seconds := make([]float64, runs)
	for i := range seconds {
		began = time.Now()
		check(job.Run())
		seconds[i] = time.Since(began).Seconds()
	}
	fmt.Printf("runs %.4f\n", seconds)
	slices.Sort(seconds)
	fmt.Printf("median %.4f s\n", seconds[runs/2])
}

func (c benchCase) profile(cores int) {
	fmt.Print(must(engine.Profiled(c.ready(0).Run)))
	total := must(engine.Profiled(c.ready(cores).Run)).Total()
	fmt.Printf("on %d cores: %.1f%% of the work is serial, and the tasks allow at most %.1f times one core's speed\n",
		cores, 100*total.SerialSeconds/total.CoreSeconds, total.CoreSeconds/total.IdealSeconds)
}

// bytes measures the heap, so that it counts the workers' scratch memory as well as the plan's buffers.
func (c benchCase) bytes() int64 {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, job := heap(), c.ready(0)
	defer runtime.KeepAlive(job)
	return heap() - before
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
