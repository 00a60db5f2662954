package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/file/npz"
)

// arrayFile is a .npz file whose arrays are a model's inputs, by name.
type arrayFile struct {
	path    string
	file    *os.File
	archive *npz.Archive
	names   []string // of all its arrays
	ports   []engine.Port
	streams []*npz.Stream // one for each port
}

// openArrays opens the arrays of those ports that the file has, and checks their shapes. The empty path has none.
func openArrays(path string, ports []engine.Port) (_ *arrayFile, err error) {
	a := &arrayFile{path: path}
	if path == "" {
		return a, nil
	}
	if a.file, err = os.Open(path); err != nil {
		return nil, badInput(err)
	}
	if err := a.open(ports); err != nil {
		a.Close()
		return nil, a.fault(err)
	}
	return a, nil
}

func (a *arrayFile) open(ports []engine.Port) error {
	info, err := a.file.Stat()
	if err != nil {
		return err
	}
	var head [4]byte
	if _, _ = a.file.ReadAt(head[:], 0); !npz.Is(head[:]) { // a short file, a folder or a pipe leaves zeros
		return fmt.Errorf("it is no .npz file; save the arrays %q with numpy.savez", portNames(ports))
	}
	archive, err := npz.Open(a.file, info.Size())
	if err != nil {
		return err
	}
	a.archive, a.names = archive, archive.Names()
	for _, port := range ports {
		if !slices.Contains(a.names, port.Name) {
			continue
		}
		stream, err := archive.Stream(port.Name)
		if err != nil {
			return err
		}
		a.ports, a.streams = append(a.ports, port), append(a.streams, stream)
		switch shape := stream.Shape(); {
		case !slices.EqualFunc(port.Shape, shape, func(want, got int) bool { return want == got || want == engine.Rows }):
			return fmt.Errorf("array %q has shape %s, but the model takes %s", port.Name, formatShape(shape), formatShape(port.Shape))
		case slices.Contains(shape, 0):
			return fmt.Errorf("array %q has shape %s, and empty arrays are not supported", port.Name, formatShape(shape))
		}
	}
	return nil
}

func formatShape(shape []int) string {
	lengths := make([]string, len(shape))
	for i, length := range shape {
		if lengths[i] = fmt.Sprint(length); length == engine.Rows {
			lengths[i] = "any"
		}
	}
	return "(" + strings.Join(lengths, ", ") + ")"
}

func (a *arrayFile) fault(err error) error { return badInput(fmt.Errorf("%s: %w", a.path, err)) }

// Close closes the file, which was only read.
func (a *arrayFile) Close() {
	for _, stream := range a.streams {
		stream.Close()
	}
	_ = a.file.Close()
}

// lacking returns an error if the file has no array for one of the names.
func (a *arrayFile) lacking(names []string) error {
	missing := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(a.names, name) })
	switch {
	case len(missing) == 0:
		return nil
	case a.path == "":
		return badInput(fmt.Errorf("the model needs a .npz file with the arrays %q", missing))
	}
	return a.fault(fmt.Errorf("it lacks the arrays %q, and has %q", missing, a.names))
}

// keep closes all the arrays but the named ones.
func (a *arrayFile) keep(names []string) {
	for i, port := range slices.Backward(a.ports) {
		if !slices.Contains(names, port.Name) {
			a.streams[i].Close()
			a.ports, a.streams = slices.Delete(a.ports, i, i+1), slices.Delete(a.streams, i, i+1)
		}
	}
}

// announce says which arrays no port takes.
func (a *arrayFile) announce(c *console) {
	if unused := slices.DeleteFunc(slices.Clone(a.names), func(name string) bool { return slices.Contains(portNames(a.ports), name) }); len(unused) > 0 {
		c.notice(fmt.Sprintf("%s: left out the arrays %q, which the model does not need", a.path, unused))
	}
}

func hasRows(port engine.Port) bool { return len(port.Shape) > 0 && port.Shape[0] == engine.Rows }

var errNoRows = errors.New("no input of the model has a varying first axis")

// rows returns the length that all the arrays with a varying first axis have there.
func (a *arrayFile) rows() (int, error) {
	first := slices.IndexFunc(a.ports, hasRows)
	if first < 0 {
		return 0, errNoRows
	}
	rows := a.streams[first].Shape()[0]
	for i, port := range a.ports {
		if shape := a.streams[i].Shape(); hasRows(port) && shape[0] != rows {
			return 0, a.fault(fmt.Errorf("array %q has %d rows, but %q has %d", a.ports[first].Name, rows, port.Name, shape[0]))
		}
	}
	return rows, nil
}

// read returns count rows, from start on, of each array with a varying first axis, and all of any other.
// A count of 0 takes every array whole.
func (a *arrayFile) read(start, count int) (engine.Tensors, error) {
	tensors := engine.Tensors{}
	for i, port := range a.ports {
		var array npz.Array
		var err error
		if count > 0 && hasRows(port) {
			array, err = a.streams[i].Rows(start, count)
		} else {
			array, err = a.streams[i].All()
		}
		if err != nil {
			return nil, a.fault(err)
		}
		if tensors[port.Name], err = array.Tensor(port.Dtype); err != nil {
			return nil, a.fault(fmt.Errorf("array %q: %w", port.Name, err))
		}
	}
	return tensors, nil
}
