package journal

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
)

// batchBytes is how much is read before it is decoded: enough to share among the cores,
// and little beside the records themselves.
const batchBytes = 4 << 20

// Parse reads a journal, and returns the length of its whole lines. A last line
// with no end was torn by a crash and is ignored; any other damage is an error.
func Parse[R any](r io.Reader, format string) (header Header, records []R, length int64, err error) {
	reader := bufio.NewReaderSize(r, 1<<16)
	first, err := reader.ReadBytes('\n')
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return header, nil, 0, err
	case json.Unmarshal(bytes.TrimPrefix(first, []byte("\ufeff")), &header) != nil || header.Format != format || err != nil:
		return header, nil, 0, fmt.Errorf("line 1 is not the header of a %s", format)
	case header.Version < 1 || header.Version > version(format):
		return header, nil, 0, fmt.Errorf("its format has version %d, and this build reads up to %d", header.Version, version(format))
	}
	var batch []line
	length = int64(len(first))
	for number, decoded := 2, length; ; number++ {
		text, err := reader.ReadBytes('\n')
		ended := errors.Is(err, io.EOF)
		if err != nil && !ended {
			return header, nil, 0, err
		} else if !ended {
			if length += int64(len(text)); len(bytes.TrimSpace(text)) > 0 {
				batch = append(batch, line{number, text})
			}
		}
		if ended || length-decoded >= batchBytes {
			more, err := decode[R](batch)
			if err != nil {
				return header, nil, 0, err
			}
			if records, batch, decoded = append(records, more...), batch[:0], length; ended {
				return header, records, length, nil
			}
		}
	}
}

type line struct {
	number int
	text   []byte
}

// decode uses all cores, since reading the actions' digits is most of the time of resuming.
func decode[R any](lines []line) ([]R, error) {
	records, faults := make([]R, len(lines)), make([]error, len(lines))
	var group sync.WaitGroup
	workers := runtime.GOMAXPROCS(0)
	for worker := range workers {
		group.Go(func() {
			for i := worker; i < len(lines); i += workers {
				if err := json.Unmarshal(lines[i].text, &records[i]); err != nil {
					faults[i] = fmt.Errorf("line %d is damaged: %w", lines[i].number, err)
				}
			}
		})
	}
	group.Wait()
	return records, cmp.Or(faults...)
}
