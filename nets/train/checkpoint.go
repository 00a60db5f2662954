package train

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/file/safetensors"
	"github.com/violin/violin/internal/sys/lockfile"
	"github.com/violin/violin/internal/sys/raw"
)

const (
	checkpointVersion = 1
	checkpointKey     = "violin_checkpoint"
	lockSuffix        = ".lock"
	rateKey           = "learning rate"
	// Between two writes pass at least leastPause, and pauseFactor times the last one's
	// duration, which keeps writing to about 2% of the time.
	leastPause, pauseFactor = time.Second, 50
)

// checkpoint is a safetensors file of the optimiser's state, the best parameters and
// the losses, with a checkpointHeader in its metadata. A nil checkpoint keeps nothing.
type checkpoint struct {
	*task
	unlock   func()
	identity map[string]string
	due      time.Time
}

type checkpointHeader struct {
	Version  int               `json:"version"`
	Identity map[string]string `json:"identity"`
	Stopped  Status            `json:"stopped"`
	Position position          `json:"position"`
}

// identity holds what a resumed training must not change.
func (t *task) identity() map[string]string {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	for _, f := range t.fields() {
		_, _ = sum.Write(t.set.arrays[f].Data) // a hash takes anything
	}
	n, decay := t.net, "auto"
	if t.Decay != nil {
		decay = fmt.Sprint(*t.Decay)
	}
	identity := map[string]string{
		"data":   fmt.Sprintf("%d rows with the checksum %08x", t.set.rows, sum.Sum32()),
		"labels": fmt.Sprint(t.labels), "layers": fmt.Sprint(n.Dim, n.Hidden, n.Outputs), "activation": string(n.Activation),
		"bias": fmt.Sprint(n.Bias), "radii": fmt.Sprint(n.Radius, n.OutputRadius), "concave": fmt.Sprint(n.Concave), "precision": t.dtype.String(),
		"batch": fmt.Sprint(t.Batch), rateKey: fmt.Sprint(t.Rate), "decay": decay, "patience": fmt.Sprint(*t.Patience),
		"validation rows": fmt.Sprint(len(t.validation)), "seed": fmt.Sprint(t.Seed),
	}
	if t.start != nil {
		identity["model class"] = t.classChecksum()
	}
	if t.MaximalUpdate {
		identity["layers"] += " with maximal updates"
	}
	if t.set.classes != nil {
		identity["labels"] = "classes"
	}
	for _, f := range t.labels {
		identity[f.String()+" weight and clip"] = fmt.Sprint(t.weight(f), t.Clips[Label(f.String())])
	}
	return identity
}

// agree returns an error unless all ranks are about to do the same training.
func (t *task) agree() error {
	if t.ranks == nil {
		return nil
	}
	identity := t.identity()
	identity["epochs"], identity["use of a checkpoint"] = fmt.Sprint(t.Epochs), fmt.Sprint(t.Checkpoint != "")
	if err := t.ranks.Same("the data", identity["data"]); err != nil {
		return err
	}
	if err := t.ranks.Same("the kinds of label and of model", fmt.Sprint(slices.Sorted(maps.Keys(identity)))); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(identity)) {
		if err := t.ranks.Same("the "+key, identity[key]); err != nil {
			return err
		}
	}
	return nil
}

// lock keeps other trainings from the checkpoint, until unlock is called.
func (t *task) lock() (unlock func(), err error) {
	if t.ranks.Rank() > 0 {
		return func() {}, nil
	}
	release, err := lockfile.Try(t.Checkpoint + lockSuffix)
	if errors.Is(err, lockfile.ErrHeld) {
		return nil, fmt.Errorf("%s: another training is writing to it", t.Checkpoint)
	} else if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", t.Checkpoint, err)
	}
	return func() {
		release()
		_ = os.Remove(t.Checkpoint + lockSuffix) // an empty file left behind does no harm
	}, nil
}

// openCheckpoint resumes from the file if it belongs to this training. A file of
// another training is replaced only if that one has ended.
func (t *task) openCheckpoint() (*checkpoint, error) {
	if t.Checkpoint == "" {
		return nil, nil
	}
	unlock, err := t.lock()
	if err = t.ranks.Agree(err); err != nil {
		return nil, err
	}
	c := &checkpoint{t, unlock, t.identity(), time.Now().Add(leastPause)}
	file, err := safetensors.OpenTogether(t.Checkpoint, t.ranks)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	} else if err == nil {
		if err = errors.Join(c.resume(file), file.Close()); err == nil {
			return c, nil
		}
		err = fmt.Errorf("%s: %w", t.Checkpoint, err)
	}
	c.close()
	return nil, fmt.Errorf("%w; delete it to start afresh", err)
}

func (c *checkpoint) resume(file *safetensors.Reader) error {
	var h checkpointHeader
	if err := json.Unmarshal([]byte(file.Metadata[checkpointKey]), &h); err != nil {
		return errors.New("it is not a checkpoint")
	} else if h.Version > checkpointVersion {
		return fmt.Errorf("its format has version %d, and this release reads up to %d", h.Version, checkpointVersion)
	}
	for _, key := range slices.Sorted(maps.Keys(c.identity)) {
		switch was := h.Identity[key]; {
		case was == c.identity[key], key == rateKey && h.Stopped == Diverged:
		case h.Stopped == Interrupted:
			return fmt.Errorf("it holds an unfinished training with %s %q, not %q", key, was, c.identity[key])
		default:
			return nil
		}
	}
	losses := make([]float64, file.Bytes("losses").Size()/int64(raw.Float64.Size()))
	if err := restore(file, "losses", safetensors.F64, raw.Bytes(losses)); err != nil {
		return err
	}
	for pair := range slices.Chunk(losses, 2) {
		c.history = append(c.history, Epoch{pair[0], pair[len(pair)-1]})
	}
	p := h.Position
	if min(p.Row, p.Best, p.Advanced, p.Halvings, p.Second) < 0 || p.Row > len(c.training) || max(p.Best, p.Advanced-1) >= len(c.history) {
		return errDamaged
	}
	if len(c.history)-1 > c.Epochs && h.Stopped != Interrupted { // a shorter training is another one
		c.history = nil
		return nil
	}
	c.position = p
	for name, array := range c.arrays() { // in pieces, so that resuming takes no more memory than starting
		if !holds(file, name, c.storedType(), c.bytesOf(array)) {
			return errDamaged
		} else if _, err := io.Copy(io.NewOffsetWriter(array, 0), file.Bytes(name)); err != nil {
			return err
		}
	}
	return nil
}

// arrays returns those that the file holds, by name.
func (c *checkpoint) arrays() map[string]*engine.Array {
	named := map[string]*engine.Array{}
	for i, array := range c.trainer.State() {
		if named[fmt.Sprint("state.", i)] = array; i < len(c.best) {
			named[fmt.Sprint("best.", i)] = c.best[i]
		}
	}
	return named
}

var errDamaged = errors.New("it is damaged")

func holds(file *safetensors.Reader, name string, stored safetensors.Type, bytes int) bool {
	return file.Tensors[name].Type == stored && file.Bytes(name).Size() == int64(bytes)
}

// restore fills data with a tensor of its size.
func restore(file *safetensors.Reader, name string, stored safetensors.Type, data []byte) error {
	if !holds(file, name, stored, len(data)) {
		return errDamaged
	}
	_, err := io.ReadFull(file.Bytes(name), data)
	return err
}

func (c *checkpoint) storedType() safetensors.Type {
	if c.dtype == raw.Float64 {
		return safetensors.F64
	}
	return safetensors.F32
}

func (c *checkpoint) writeIfDue() error {
	if c == nil {
		return nil
	}
	if due, err := c.ranks.Any(!time.Now().Before(c.due)); !due {
		return err
	}
	began := time.Now()
	err := c.write(Interrupted)
	c.due = time.Now().Add(max(leastPause, pauseFactor*time.Since(began)))
	return err
}

func (c *checkpoint) write(stopped Status) error {
	if c == nil {
		return nil
	}
	header, err := json.Marshal(checkpointHeader{checkpointVersion, c.identity, stopped, c.position})
	if err != nil {
		return err
	}
	losses := safetensors.Tensor{Shape: []int{len(c.history), 2}}
	for _, e := range c.history {
		losses.Values = append(losses.Values, e.Training, e.Validation)
	}
	file := safetensors.File{Metadata: map[string]string{checkpointKey: string(header)}, Tensors: map[string]safetensors.Tensor{"losses": losses}, Ranks: c.ranks}
	for name, array := range c.arrays() {
		file.Tensors[name] = safetensors.Tensor{Type: c.storedType(), Shape: []int{c.bytesOf(array) / c.dtype.Size()}, Stored: array}
	}
	return file.Write(c.Checkpoint)
}

func (c *checkpoint) close() {
	if c != nil {
		c.unlock()
	}
}
