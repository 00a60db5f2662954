package table

import (
	"bytes"
	"errors"
	"io"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
)

// decode returns the start of a file as UTF-8 with no lone CR, and a reader of the rest.
func decode(source io.Reader) (start []byte, rest io.Reader, err error) {
	head, err := io.ReadAll(io.LimitReader(source, sniffBytes))
	if err != nil {
		return nil, nil, err
	} else if bytes.HasPrefix(head, []byte("PK\x03\x04")) || bytes.HasPrefix(head, []byte("\xd0\xcf\x11\xe0")) {
		return nil, nil, errors.New("this is a workbook or an archive, not text; save it as CSV")
	}
	// The library looks at 1 KB, and ASCII tells it nothing. The added letter makes plain ASCII count as UTF-8.
	telling := bytes.TrimLeftFunc(head, func(c rune) bool { return c < utf8.RuneSelf })
	encoding, _, _ := charset.DetermineEncoding([]byte(string(telling)+"é\n"), "")
	rest = encoding.NewDecoder().Reader(io.MultiReader(bytes.NewReader(head), source))

	if start, err = io.ReadAll(io.LimitReader(rest, sniffBytes)); err != nil {
		return nil, nil, err
	} else if bytes.Contains(start[:min(len(start), 4096)], []byte{0}) {
		return nil, nil, errors.New("this is not text in UTF-8, in Windows-1252, or in UTF-16 with a byte-order mark; save it as UTF-8")
	}
	if !bytes.Contains(start, []byte("\n")) {
		return bytes.ReplaceAll(start, []byte("\r"), []byte("\n")), returnsAsNewlines{rest}, nil
	}
	return start, rest, nil
}

type returnsAsNewlines struct{ io.Reader }

func (r returnsAsNewlines) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	for i, b := range p[:n] {
		if b == '\r' {
			p[i] = '\n'
		}
	}
	return n, err
}
