package ir

import (
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/violin/violin/internal/sys/raw"
)

// String lists the function, one node a line.
func (f *Func) String() string {
	var text strings.Builder
	f.write(&text, "")
	return text.String()
}

func (f *Func) write(text *strings.Builder, indent string) {
	names := NewTable[string](f)
	var header []string
	for _, in := range f.inputs {
		names[in.ID] = in.Label
		header = append(header, fmt.Sprintf("%s %v", in.Label, in.Shape))
	}
	fmt.Fprintf(text, "%sfunc(%s) %v\n", indent, strings.Join(header, ", "), f.dtype)
	count := 0
	for _, n := range f.nodes {
		if n.Op == Fill {
			names[n.ID] = fmt.Sprint(n.Value())
			continue
		}
		names[n.ID] = fmt.Sprintf("%%%d", count)
		count++
		fmt.Fprintf(text, "%s  %s = %s", indent, names[n.ID], strings.Join(append([]string{n.Describe()}, names.Of(n.In)...), " "))
		if n.Op == Loop {
			text.WriteString("\n")
			n.Scan().Body.write(text, indent+"    ")
			continue
		}
		fmt.Fprintf(text, " : %v\n", n.Shape)
	}
	fmt.Fprintf(text, "%s  return %s\n", indent, strings.Join(names.Of(f.outputs), ", "))
}

// Describe returns the op of n with its attributes.
func (n *Node) Describe() string {
	if n.Attributes != nil {
		return n.Op.String() + n.Attributes.detail()
	}
	return n.Op.String()
}

// Digest is the same for functions that compute the same in the same way, constants included.
func (f *Func) Digest() uint32 {
	sum := crc32.NewIEEE()
	sum.Write([]byte(f.String()))
	f.has(func(n *Node) bool {
		sum.Write(raw.Bytes(n.Data()))
		return false
	})
	return sum.Sum32()
}
