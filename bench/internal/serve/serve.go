// Package serve is violin's side of the comparisons that bench/harness.py runs.
//
//	SERVER DEVICE NAME SIZES FILE
//
// builds the named job with the comma-separated sizes, and gives it the tensors "0", "1", ...
// of a safetensors file: its parameters and then its batch. It prints the seconds that took,
// and again after each line of its input. A number asks for so many runs; "plan" lists the
// program on standard error, and "profile" the time of each of its steps;
// any other line is a path to save the results to, named likewise.
//
// Under mpiexec the device is cpu+rows or cpu+width, and the first rank does the talking.
package serve

import (
	"bufio"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime/pprof"
	"strconv"
	"strings"
	"time"

	"gorgonia.org/tensor"

	"github.com/violin/violin/cuda"
	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ranks"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/file/safetensors"
	"github.com/violin/violin/internal/sys/comm"
)

// Job is work that can be repeated.
type Job struct {
	Run     func() error
	Results []*engine.Array
	Program fmt.Stringer
}

// Maker builds a job on its arrays, which are on the back end.
type Maker func(sizes []int, arrays []*engine.Array, on *engine.Backend) (Job, error)

// Training makes a job of a trainer's step, whose results are the parameters.
func Training(build func(sizes []int, on *engine.Backend) *trainer.Trainer) Maker {
	return func(sizes []int, arrays []*engine.Array, on *engine.Backend) (Job, error) {
		t := build(sizes, on)
		params := t.Params()
		for i, param := range params {
			start, err := arrays[i].Read()
			if arrays[i].Close(); err == nil {
				err = param.Write(start)
			}
			if err != nil {
				return Job{}, err
			}
		}
		return Job{func() error { return t.Step(arrays[len(params):]...) }, params, t}, t.Reset()
	}
}

// Main serves one of the jobs. VIOLIN_PROFILE names a file for a CPU profile.
func Main(makers map[string]Maker) {
	world, err := ranks.World()
	if err == nil {
		err = serve(makers, world)
	}
	if err == nil {
		err = world.Close()
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serve(makers map[string]Maker, world *ranks.Group) error {
	if len(os.Args) != 5 || makers[os.Args[2]] == nil {
		return errors.New("usage: SERVER cpu|cpu+avx2|cpu+rows|cpu+width|cuda|cuda+tf32 NAME SIZES FILE")
	}
	on, err := open(os.Args[1], world)
	if err != nil {
		return err
	}
	var sizes []int
	for _, field := range strings.Split(os.Args[3], ",") {
		size, err := strconv.Atoi(field)
		if sizes = append(sizes, size); err != nil {
			return err
		}
	}
	arrays, err := load(os.Args[4], on)
	if err != nil {
		return err
	}
	began := time.Now()
	job, err := makers[os.Args[2]](sizes, arrays, on)
	if err != nil {
		return err
	}
	if path := os.Getenv("VIOLIN_PROFILE"); path != "" {
		file, err := os.Create(path)
		if err = errors.Join(err, pprof.StartCPUProfile(file)); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	for lines := bufio.NewScanner(os.Stdin); ; {
		if world.Rank() == 0 {
			fmt.Println(time.Since(began).Seconds())
			lines.Scan()
		}
		requests, err := (*comm.Group)(world).Gather(lines.Text())
		if err != nil || requests[0] == "" {
			return errors.Join(err, lines.Err())
		}
		began = time.Now()
		if err := errors.Join(job.answer(requests[0], world), on.Wait()); err != nil {
			return err
		}
	}
}

func open(device string, world *ranks.Group) (*engine.Backend, error) {
	switch device {
	case "cpu+rows":
		return world.ByRows(nil)
	case "cpu+width":
		return world.ByWidth(nil)
	}
	if name, kernel, _ := strings.Cut(device, "+"); name == "cpu" {
		return engine.CPU(engine.CPUSettings{Kernel: kernel})
	}
	if device == "cuda+tf32" {
		return cuda.Open(cuda.Settings{Precision: cuda.TF32})
	}
	return cuda.Open(cuda.Settings{})
}

func load(path string, on *engine.Backend) (arrays []*engine.Array, err error) {
	file, err := safetensors.Read(path)
	for i := 0; err == nil && i < len(file.Tensors); i++ {
		stored := file.Tensors[strconv.Itoa(i)]
		var array *engine.Array
		if array, err = engine.NewArray(on, tensor.Float32, stored.Shape...); err == nil {
			arrays, err = append(arrays, array), array.Fill(func(j int) float64 { return stored.Values[j] })
		}
	}
	return arrays, err
}

func (j Job) answer(request string, world *ranks.Group) (err error) {
	if runs, notNumber := strconv.Atoi(request); notNumber == nil {
		for ; runs > 0 && err == nil; runs-- {
			err = j.Run()
		}
		return err
	}
	if request == "plan" {
		_, err := fmt.Fprint(os.Stderr, j.Program)
		return err
	}
	if request == "profile" {
		profile, err := engine.Profiled(j.Run)
		if err == nil {
			_, err = fmt.Fprint(os.Stderr, profile)
		}
		return err
	}
	return save(request, j.Results, world)
}

// Save writes arrays as the tensors "0", "1", ... of a safetensors file.
func Save(path string, arrays []*engine.Array) error { return save(path, arrays, nil) }

func save(path string, arrays []*engine.Array, world *ranks.Group) error {
	file := safetensors.File{Tensors: map[string]safetensors.Tensor{}, Ranks: (*comm.Group)(world)}
	for i, array := range arrays {
		values, err := array.Values()
		if err != nil {
			return err
		}
		file.Tensors[strconv.Itoa(i)] = safetensors.Tensor{Type: safetensors.F32, Shape: array.Shape(), Values: values}
	}
	return file.Write(path)
}
