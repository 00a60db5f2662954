package main

import (
	"fmt"
	"regexp"
	"strings"
)

// line is a line of Go, with its number in the page.
type line struct {
	number int
	text   string
}

// program is a block that has its own package clause, or all the other blocks of a page.
type program struct {
	page  string
	whole bool
	lines []line
}

// closers gives the line that ends each kind of Go block. Readers do not see the second kind.
var closers = map[string]string{"```go": "```", "<!-- go": "-->"}

var packageClause = regexp.MustCompile(`^package \w+`)

func programsOf(page, text string) (programs []program, err error) {
	joined, block := program{page: page}, program{}
	closer, indent := "", ""
	for i, text := range strings.Split(text, "\n") {
		switch bare := strings.TrimSpace(text); {
		case closer == "":
			closer, block = closers[bare], program{page: page}
			indent, _, _ = strings.Cut(text, bare)
		case bare != closer:
			text = strings.TrimPrefix(text, indent)
			block.lines, block.whole = append(block.lines, line{i + 1, text}), block.whole || packageClause.MatchString(text)
		case block.whole:
			programs, closer = append(programs, block), ""
		default:
			joined.lines, closer = append(joined.lines, block.lines...), ""
		}
	}
	if closer != "" {
		return nil, fmt.Errorf("%s: a Go block is never closed", page)
	} else if joined.lines != nil {
		programs = append(programs, joined)
	}
	return programs, nil
}

func (p program) String() string { return fmt.Sprint(p.page, ":", p.lines[0].number) }

// declaration matches the first line of what cannot stand inside a function.
var declaration = regexp.MustCompile(`^(?:import |type |func (?:\w|\([^)]*\) \w+[(\[]))`)

// helpers are there for each page that does not declare its own.
var helpers = []struct{ declared, text string }{
	{"func must[", "func must[T any](value T, err error) T { if err != nil { panic(err) }; return value }"},
	{"func check(", "func check(err error) { if err != nil { panic(err) } }"},
}

// source returns the program as a file. Joined blocks get all the imports, for goimports to prune.
func (p program) source(imports []string) string {
	var own, declarations, statements strings.Builder
	into, last, open := &statements, &own, false
	for i, l := range p.lines {
		if !open {
			switch into = &statements; {
			case p.whole, strings.HasPrefix(l.text, "import "):
				into = &own
			case declaration.MatchString(l.text):
				into = &declarations
			}
		}
		// As gofmt writes a declaration, only its first and last lines start at the margin.
		if code, _, _ := strings.Cut(l.text, " //"); into != &statements && code != "" && code[0] != '\t' {
			open = strings.ContainsAny(code[len(code)-1:], "{(,")
		}
		// A line directive has the compiler's messages point into the page.
		if into != &own && (into != last || l.number != p.lines[i-1].number+1) {
			fmt.Fprintf(into, "//line %s:%d\n", p.page, l.number)
		}
		fmt.Fprintln(into, l.text)
		last = into
	}
	if p.whole {
		return own.String()
	}
	for _, helper := range helpers {
		if !strings.Contains(declarations.String(), helper.declared) {
			fmt.Fprintln(&declarations, helper.text)
		}
	}
	var offered []string
	for _, spec := range imports {
		if !strings.Contains(own.String(), spec) {
			offered = append(offered, spec)
		}
	}
	return fmt.Sprintf("package main\nimport (\n%s\n)\n%s\n%s\nfunc main() { if err := page(); err != nil { panic(err) } }\nfunc page() error {\n%s\nreturn nil\n}\n",
		strings.Join(offered, "\n"), &own, &declarations, &statements)
}

// printed matches a statement that prints, with a comment that says what.
var printed = regexp.MustCompile(`^\s*fmt\.Print(?:ln|f)?\(.*\) +// (.*)$`)

// check returns an error unless the output has the lines that the comments give, in their order.
func (p program) check(output string) error {
	inOutput := false
	for _, l := range p.lines {
		want, isComment := strings.CutPrefix(strings.TrimSpace(l.text), "//")
		if rest, starts := strings.CutPrefix(want, " Output:"); isComment && starts {
			want, inOutput = rest, true
		} else if match := printed.FindStringSubmatch(l.text); match != nil {
			want, inOutput = match[1], false
		} else if inOutput = inOutput && isComment; !inOutput {
			continue
		}
		if want = strings.TrimSpace(want); want == "" {
			continue
		}
		pattern := regexp.MustCompile(`(?m)^ *` + strings.ReplaceAll(regexp.QuoteMeta(want), `\.\.\.`, ".*") + ` *$`)
		at := pattern.FindStringIndex(output)
		if at == nil {
			return fmt.Errorf("%s:%d: the page says %q, but what is left of the output is %q", p.page, l.number, want, output)
		}
		output = output[at[1]:]
	}
	return nil
}
