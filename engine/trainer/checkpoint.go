package trainer

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/file/safetensors"
)

// A checkpoint is a trainer's state with one more tensor, and more metadata.
const (
	loopVersion    = "1"
	loopVersionKey = "violin_loop"
	lossesName     = "losses"
	probeKey       = "probe"
)

// identity returns, as metadata, what must be the same for a checkpoint to be resumed.
func (r *run) identity() map[string]string {
	s := r.t.settings
	id := map[string]string{
		"data": r.data, "batch": fmt.Sprint(r.Batch), "order": fmt.Sprint("seed ", r.Seed), "seed": fmt.Sprint(s.Seed),
		"rate": fmt.Sprint(cmp.Or(s.Rate, defaultRate)), "schedule": describe(s.Schedule), "clips": fmt.Sprint(s.ClipValue, s.ClipNorm),
	}
	if r.InOrder {
		id["order"] = "the data's"
	}
	for i, p := range r.t.params {
		if p.trained() {
			id[fmt.Sprintf("rule of %d.%s", i, r.t.loss.Inputs()[i].Label)] = fmt.Sprintf("%s{%s} x%v {%s}", p.rule(s).name(), describe(p.rule(s)), cmp.Or(p.RateScale, 1), describe(p.bounds()))
		}
	}
	return id
}

// describe lists the fields of a struct that are set and are no pointers, so a new field changes no text.
func describe[T any](settings T) string {
	var set []string
	for field, value := range reflect.Indirect(reflect.ValueOf(settings)).Fields() {
		if !value.IsZero() && value.Kind() != reflect.Pointer {
			set = append(set, fmt.Sprintf("%s:%v", field.Name, value))
		}
	}
	return strings.Join(set, " ")
}

// probe returns the loss of the data's first rows, with fixed random values. It tells one model
// from another of the same parameters, however a release builds their functions.
func (r *run) probe(params []*backend.Array) (float64, error) {
	t := r.t
	if err := t.upload(r.set, ir.Axes(r.Batch), r.set.Shapes(r.Batch), false); err != nil {
		return 0, err
	}
	if r.prober == nil {
		loss, err := (*engine.Function)(t.loss).Select(0)
		if err == nil {
			r.prober, err = engine.Compile(loss, t.settings.Backend)
		}
		if err != nil {
			return 0, err
		}
	}
	defer r.prober.Close() // it keeps its code
	loss, err := backend.NewArray(t.device, t.loss.DType(), t.loss.Outputs()[0].Shape.At(1)...)
	if err != nil {
		return 0, err
	}
	defer loss.Free()
	var args []*engine.Array
	for _, array := range params {
		args = append(args, (*engine.Array)(array))
	}
	r.prober.Seed(0)
	if err := r.prober.RunInto([]*engine.Array{(*engine.Array)(loss)}, append(args, t.arrays...)...); err != nil {
		return 0, err
	}
	return t.read(loss)
}

// due reports whether to save. The first step always is, so that a bad path shows at once.
func (r *run) due() bool {
	if r.Every > 0 && !r.savedAt.IsZero() {
		return len(r.losses)%r.Every == 0
	}
	return r.Checkpoint != "" && time.Since(r.savedAt) >= time.Minute
}

func (r *run) save() error {
	if r.Checkpoint == "" || r.savedSteps == len(r.losses) {
		return nil
	}
	r.savedSteps = len(r.losses)
	if err := r.t.check(); err != nil {
		return err
	}
	probe, err := r.probe(r.t.state[:len(r.t.params)])
	if err != nil {
		return err
	}
	file := r.t.file()
	maps.Copy(file.Metadata, r.identity())
	file.Metadata[loopVersionKey], file.Metadata[probeKey] = loopVersion, fmt.Sprint(probe)
	file.Tensors[lossesName] = safetensors.Tensor{Shape: []int{len(r.losses)}, Values: r.losses}
	err = file.Write(r.Checkpoint)
	r.savedAt = time.Now()
	return err
}

// start resumes from any checkpoint, and checks that all ranks are about to take the same steps.
func (r *run) start() error {
	g := r.t.team.Group
	if r.Checkpoint == "" && g == nil {
		return nil
	}
	digest := sha256.New()
	if err := r.set.Describe(digest); err != nil {
		return err
	}
	r.data = fmt.Sprintf("%x", digest.Sum(nil)[:16])
	if err := g.Same("the data", "the digest "+r.data); err != nil {
		return err
	}
	if err := g.Same("the loop", fmt.Sprintf("%d steps of %d rows (%s, checkpoint %t)", r.total, r.Batch, r.identity()["order"], r.Checkpoint != "")); err != nil {
		return err
	}
	if r.Checkpoint == "" {
		return nil
	}
	return r.resume()
}

// resume loads the checkpoint, if there is one. One that is refused changes nothing.
func (r *run) resume() error {
	file, err := safetensors.OpenTogether(r.Checkpoint, r.t.team.Group)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read
	steps, err := r.match(file)
	if err != nil {
		return fmt.Errorf("cannot resume from %s: %w; to start afresh, remove it or name another Checkpoint", r.Checkpoint, err)
	}
	r.savedSteps, r.savedAt = len(r.losses), time.Now()
	return r.t.load(file, steps)
}

// match checks that the file is this loop's, reads its losses, and returns the trainer's count of steps.
func (r *run) match(file *safetensors.Reader) (steps int, err error) {
	if written, found := file.Metadata[loopVersionKey]; !found {
		return 0, errors.New("it is no checkpoint that Fit wrote")
	} else if written != loopVersion {
		return 0, fmt.Errorf("its format has version %s, and this release reads up to %s", written, loopVersion)
	}
	if steps, err = r.t.match(file.File); err != nil {
		return 0, err
	}
	id := r.identity()
	if file.Metadata["data"] != r.data {
		return 0, errors.New("it comes from other data")
	}
	for _, key := range slices.Sorted(maps.Keys(id)) {
		if saved := file.Metadata[key]; saved != id[key] {
			return 0, fmt.Errorf("it has %q for the %s, and this loop has %q", saved, key, id[key])
		}
	}
	saved, err := strconv.ParseFloat(file.Metadata[probeKey], 64)
	switch shape := file.Tensors[lossesName].Shape; {
	case err != nil || len(shape) != 1 || shape[0] > steps:
		return 0, errors.New("it is damaged: it lacks its probe or its losses")
	case shape[0] > r.total:
		return 0, fmt.Errorf("it has taken %d steps, and this loop has only %d", shape[0], r.total)
	}
	if err := r.matchModel(file, saved); err != nil {
		return 0, err
	}
	return steps, file.Pieces(lossesName, func(_ int, losses []float64) error {
		r.losses = append(r.losses, losses...)
		return nil
	})
}

// matchModel probes the loss at the file's parameters.
func (r *run) matchModel(file *safetensors.Reader, saved float64) error {
	names, arrays, _ := r.t.stored()
	params := make([]*backend.Array, len(r.t.params))
	for i := range params {
		array, err := (*engine.Array)(arrays[i]).Like(r.t.settings.Backend, (*engine.Function)(r.t.loss).Dtype())
		if err != nil {
			return err
		}
		defer array.Close()
		if _, err := io.Copy(io.NewOffsetWriter(array, 0), file.Bytes(names[i])); err != nil {
			return err
		}
		params[i] = (*backend.Array)(array)
	}
	const share, floor = 1e-4, 1e-6 // another back end rounds otherwise
	probe, err := r.probe(params)
	if same := probe == saved || math.Abs(probe-saved) <= share*math.Abs(saved)+floor || math.IsNaN(probe) && math.IsNaN(saved); err == nil && !same {
		return fmt.Errorf("it comes from another model or loss: its weights gave %.6g on the first rows, and now give %.6g", saved, probe)
	}
	return err
}
