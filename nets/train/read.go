package train

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/violin/violin/internal/file/npz"
	"github.com/violin/violin/nets"
)

// ReadSettings says which parts of a file to use. The zero value works.
type ReadSettings struct {
	// Targets names the columns of values. The default is the one called value,
	// reward, target or y, or else the last. In an archive it names one array, or several
	// of one column each.
	Targets []string
	// Ignore names columns or arrays to leave out.
	Ignore []string
	// Model, if set, is to be evaluated on the data. A table's columns are then
	// matched to it by name where both have names, and labels are optional.
	Model *nets.Fitted
	// Notice, if set, is told what was assumed or left out.
	Notice func(string)
	// Classify takes the one target for classes even if they are numbers. A target that
	// is mostly text is taken so anyway, and a Model decides for itself.
	Classify bool
}

func (s ReadSettings) classifies() bool {
	if s.Model != nil {
		return s.Model.Classes != nil
	}
	return s.Classify
}

// modelTargets returns the number of columns that the Model's labels take.
func (s ReadSettings) modelTargets() int {
	if s.classifies() {
		return 1
	}
	return max(s.Model.Net.Outputs, 1)
}

// columnNames returns the names that are asked for.
func (s ReadSettings) columnNames() []string {
	names := slices.Concat(s.Targets, s.Ignore)
	for _, name := range names {
		names = append(names, strings.Split(name, ",")...)
	}
	if s.Model != nil {
		return slices.Concat(names, s.Model.InputNames, s.Model.OutputNames)
	}
	return names
}

func (s ReadSettings) notice(format string, args ...any) {
	if s.Notice != nil {
		s.Notice(fmt.Sprintf(format, args...))
	}
}

// Read loads a NumPy archive with the arrays a, value, gradient, u, slope, v and
// curvature, or a CSV table. In a table the derivatives in an input x are the
// columns gradient_x, u_x and v_x, beside slope and curvature. With several targets,
// those of the target t are gradient_t_x, slope_t and curvature_t.
func Read(path string, settings ReadSettings) (*Data, error) {
	d, err := readFile(path, settings)
	if err == nil && d.Classes != nil {
		settings.noticeClasses(d)
	}
	if err == nil {
		settings.noticeUnlabelled(d)
	}
	return d, err
}

// noticeUnlabelled counts the rows that no loss or score will see, unless the data has no labels at all.
func (s ReadSettings) noticeUnlabelled(d *Data) {
	if s.Notice == nil {
		return
	}
	set, err := d.dataset()
	if err != nil || set.targets == 0 { // whatever uses the data meets the error too
		return
	}
	if bare := slices.DeleteFunc(set.labelled(labelFields...), func(has bool) bool { return has }); len(bare) > 0 {
		s.notice("%d of the %d rows have no label, and are left out of losses and scores", len(bare), set.rows)
	}
}

func readFile(path string, settings ReadSettings) (*Data, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	source := bufio.NewReader(file)
	var d *Data
	switch head, peekErr := source.Peek(8); {
	case peekErr != nil && !errors.Is(peekErr, io.EOF):
		return nil, peekErr
	case bytes.HasPrefix(head, []byte(npz.Magic)):
		err = errors.New("this is a single array; save the inputs and labels with numpy.savez(path, a=..., value=...)")
	case npz.Is(head) && !info.Mode().IsRegular():
		err = errors.New("an archive must be a file, not a pipe")
	case npz.Is(head), isArchiveName(path):
		d, err = readArchive(file, info.Size(), settings)
	default:
		return readTable(path, source, func(columns int) int { return mostRows(file, info, columns) }, settings)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return d, nil
}

// mostRows bounds a table's rows, so that its memory need not grow by copying. It
// returns 0 for a pipe.
func mostRows(file *os.File, info os.FileInfo, columns int) int {
	if !info.Mode().IsRegular() {
		return 0
	}
	newlines, returns, buffer := 0, 0, make([]byte, 1<<16)
	for at := int64(0); at < info.Size(); at += int64(len(buffer)) {
		n, _ := file.ReadAt(buffer, at) // the table's reader meets any error too
		newlines, returns = newlines+bytes.Count(buffer[:n], []byte("\n")), returns+bytes.Count(buffer[:n], []byte("\r"))
	}
	return min(max(newlines, returns), int(info.Size())/columns) + 1
}

func isArchiveName(path string) bool { return strings.EqualFold(filepath.Ext(path), ".npz") }
