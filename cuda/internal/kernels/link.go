package kernels

import (
	_ "embed"
	"regexp"
	"slices"
	"strings"
	"sync"
)

var (
	//go:embed kernels.ptx
	plainPTX string
	//go:embed tensor.ptx
	tensorPTX string
	//go:embed functions.ptx
	functionsPTX string
)

// definition is a kernel, a function, a variable or a forward declaration.
type definition struct{ name, text string }

var definedName = regexp.MustCompile(`\.(?:entry|func)\s+(?:\([^)]*\)\s*)?(\w+)|(\w+)\[`)

// The definitions of each file, in its order.
var (
	plain     = sync.OnceValue(func() []definition { return split(plainPTX) })
	tensor    = sync.OnceValue(func() []definition { return split(tensorPTX) })
	functions = sync.OnceValue(func() []definition { return split(functionsPTX) })
)

func split(file string) (all []definition) {
	_, file, _ = strings.Cut(file, ".address_size 64\n")
	start, end, depth := 0, 0, 0
	for line := range strings.Lines(file) {
		end += len(line)
		depth += strings.Count(line, "{") - strings.Count(line, "}")
		if depth > 0 || !strings.ContainsAny(line, ";}") {
			continue
		}
		// ptxas drops a function that is not visible once it has inlined it.
		text := strings.Replace(file[start:end], ".visible .func", ".func", 1)
		match := definedName.FindStringSubmatch(text)
		all, start = append(all, definition{match[1] + match[2], text}), end
	}
	return all
}

func find(file []definition, name string) string {
	if i := slices.IndexFunc(file, func(d definition) bool { return d.name == name }); i >= 0 {
		return file[i].text
	}
	return ""
}

// needs returns the functions and variables of a file that some text uses.
func needs(file []definition, text string) string {
	used := make([]string, len(file))
	for users := []string{text}; len(users) > 0; users = users[1:] {
		for i, d := range file {
			if used[i] == "" && strings.Contains(users[0], d.name) && !strings.Contains(d.text, ".entry") {
				used[i], users = d.text, append(users, d.text)
			}
		}
	}
	return strings.Join(used, "")
}

// header starts a module. PTX 8.0 is what driver 525 reads.
func header(target string) string { return ".version 8.0\n.target " + target + "\n.address_size 64\n" }

// HasFunction reports whether generated code can call a function.
func HasFunction(name string) bool { return find(functions(), name) != "" }

// Link makes a module of generated kernels, and the functions that they call.
func Link(generated string) string {
	return header("sm_75") + needs(functions(), generated) + generated
}

// marker is the comment in a product that names the registers with a band's address, top and left.
var marker = regexp.MustCompile(`// ending (%\w+) (%\w+) (%\w+)`)

// These stand in an epilogue for the address in shared memory of a band of the product, and
// for the row and the column of its first element. Each has 32 bits.
const (
	Band = "${1}"
	Top  = "${2}"
	Left = "${3}"
)

// Module returns a module that holds the kernel alone. A product may be given the
// declarations and instructions of an epilogue, which go in a scope of their own.
func (k Kernel) Module(size int, epilogue string) string {
	file, target := plain(), "sm_75"
	if k.OnTensorCores() {
		file, target = tensor(), "sm_80"
	}
	text := find(file, k.Name(size))
	used := needs(file, text) + needs(functions(), epilogue)
	if epilogue != "" {
		text = marker.ReplaceAllString(text, "{ $0\n"+epilogue+"\t} // end of ending")
	}
	return header(target) + used + text
}
