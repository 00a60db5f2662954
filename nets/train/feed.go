package train

import (
	"slices"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/internal/sys/raw"
	"github.com/violin/violin/internal/sys/tensors"
)

// blockBytes is about how much data goes to the back end at once: enough to hide the
// latency of a copy to a GPU, and little enough to stay in a CPU's cache.
const blockBytes = 1 << 20

// feed gathers rows, standardises them and sends them to the back end, a block of
// batches at a time. So the data is never copied whole, and may exceed a GPU's memory.
type feed struct {
	set     *dataset
	units   *units // nil keeps the data as it is
	dtype   raw.DType
	fields  []field
	batch   int
	blocks  arrays            // one for each field
	block   int               // the rows that they hold
	views   map[[2]int]arrays // of the blocks, by their first and last rows
	staging []byte
}

func dtypeOf(f *engine.Function) raw.DType {
	dtype, _ := tensors.DTypeOf(f.Dtype()) // a function computes in floats
	return dtype
}

// arrays go to a program together.
type arrays []*engine.Array

func (a *arrays) add(on *engine.Backend, dtype raw.DType, shape ...int) error {
	array, err := engine.NewArray(on, tensors.Dtype(dtype), shape...)
	if err == nil {
		*a = append(*a, array)
	}
	return err
}

// rows returns a view of each array.
func (a arrays) rows(from, to int) (views arrays, err error) {
	views = make(arrays, len(a))
	for i := 0; i < len(a) && err == nil; i++ {
		views[i], err = a[i].Slice(from, to)
	}
	return views, err
}

func (a *arrays) close() {
	for _, array := range *a {
		array.Close()
	}
	*a = nil
}

// open needs the fields of f up to batch. Whether or not it fails, close follows it.
func (f *feed) open(on *engine.Backend) error {
	widest, total := 0, 0
	for _, field := range f.fields {
		widest, total = max(widest, f.set.width(field)), total+f.set.width(field)
	}
	f.block = f.batch * max(1, min(blockBytes/(f.batch*total*f.dtype.Size()), (f.set.rows+f.batch-1)/f.batch))
	f.views = map[[2]int]arrays{}
	for _, field := range f.fields {
		if err := f.blocks.add(on, f.dtype, f.block, f.set.width(field)); err != nil {
			return err
		}
	}
	size := f.block * widest * f.dtype.Size()
	if err := hostmem.Reserve(int64(size)); err != nil {
		return err
	}
	f.staging = raw.NewBytes(size)
	return nil
}

// each sends the rows, and calls use with each batch of them and its fields on the back end.
func (f *feed) each(rows []int, use func(rows []int, batch arrays) error) error {
	for block := range slices.Chunk(rows, f.block) {
		for i, field := range f.fields {
			staged := f.staging[:len(block)*f.set.width(field)*f.dtype.Size()]
			if f.dtype == raw.Float32 {
				gather(f, field, block, raw.Floats[float32](staged))
			} else {
				gather(f, field, block, raw.Floats[float64](staged))
			}
			if _, err := f.blocks[i].WriteAt(staged, 0); err != nil {
				return err
			}
		}
		for from := 0; from < len(block); from += f.batch {
			to := min(from+f.batch, len(block))
			batch, err := f.view(from, to)
			if err != nil {
				return err
			}
			if err := use(block[from:to], batch); err != nil {
				return err
			}
		}
	}
	return nil
}

// view keeps what it makes, since every epoch asks for the same.
func (f *feed) view(from, to int) (views arrays, err error) {
	if views = f.views[[2]int{from, to}]; views == nil {
		if views, err = f.blocks.rows(from, to); err == nil {
			f.views[[2]int{from, to}] = views
		}
	}
	return views, err
}

func gather[To raw.Float](f *feed, field field, rows []int, target []To) {
	if array := &f.set.arrays[field]; array.DType == raw.Float32 {
		convert(f, field, rows, raw.Floats[float32](array.Data), target)
	} else {
		convert(f, field, rows, raw.Floats[float64](array.Data), target)
	}
	if f.units == nil || field != alongU && field != alongV {
		return
	}
	for i, x := range target {
		if !known(float64(x)) {
			target[i] = 0 // its labels are absent, and NaN would reach the gradient
		}
	}
}

func convert[From, To raw.Float](f *feed, field field, rows []int, source []From, target []To) {
	width := f.set.width(field)
	for i, index := range rows {
		in, out := source[index*width:][:width], target[i*width:][:width]
		if f.units == nil {
			for j, x := range in {
				out[j] = To(x)
			}
			continue
		}
		shift, factor := f.units.shift[field][:width], f.units.factor[field][:width]
		for j, x := range in {
			out[j] = To((float64(x) - shift[j]) * factor[j])
		}
	}
}

func (f *feed) close() {
	f.blocks.close()
	f.views, f.staging = nil, nil
}
