// Command goblocks compiles and runs the Go blocks of the pages that it is given, from the root of
// the checkout. docs/architecture.md says how to write them.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const goimports = "golang.org/x/tools/cmd/goimports@v0.41.0"

// otherImports are those that goimports could not tell from a name alone.
var otherImports = []string{`"math/rand/v2"`, `"gorgonia.org/gorgonia"`, `G "gorgonia.org/gorgonia"`, `"gorgonia.org/tensor"`}

func main() {
	if err := runPages(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runPages(pages []string) error {
	work, err := os.MkdirTemp("", "goblocks")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()
	imports, err := prepare(work)
	if err != nil {
		return err
	}
	var failures []error
	for _, page := range pages {
		text, err := os.ReadFile(page)
		if err != nil {
			return err
		}
		programs, err := programsOf(page, string(text))
		failures = append(failures, err)
		for _, p := range programs {
			began := time.Now()
			if err := p.run(work, imports); err != nil {
				failures = append(failures, fmt.Errorf("%v failed: %w", p, err))
			} else {
				fmt.Printf("%v ok, %.0f s\n", p, time.Since(began).Seconds())
			}
		}
	}
	return errors.Join(failures...)
}

// prepare makes a module of the folder, installs goimports there, and returns the imports on offer.
func prepare(work string) (imports []string, err error) {
	if _, err := output(".", "scripts/outside-module", work); err != nil {
		return nil, err
	}
	if _, err := output(".", "env", "GOBIN="+work, "go", "install", goimports); err != nil {
		return nil, err
	}
	libraries, err := output(".", "go", "list", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./...")
	for path := range strings.FieldsSeq(libraries) {
		if !strings.Contains(path+"/", "/internal/") {
			imports = append(imports, strconv.Quote(path))
		}
	}
	return append(imports, otherImports...), err
}

// run runs the program in a folder of its own, which has a copy of the examples for their data.
func (p program) run(work string, imports []string) error {
	folder, err := os.MkdirTemp(work, "page")
	if err != nil {
		return err
	}
	source := p.source(imports)
	if err := errors.Join(os.WriteFile(filepath.Join(folder, "main.go"), []byte(source), 0o666), os.CopyFS(filepath.Join(folder, "examples"), os.DirFS("examples"))); err != nil {
		return err
	}
	if !p.whole {
		if _, err := output(folder, filepath.Join(work, "goimports"), "-w", "main.go"); err != nil {
			return err
		}
	}
	tags := ""
	if strings.Contains(source, "cuda.Open(") {
		tags = "cudadrv"
	}
	if _, err := output(folder, "go", "build", "-tags", tags, "-ldflags", "-s", "-o", "program"); err != nil {
		return err
	}
	printed, err := output(folder, "./program")
	if err != nil {
		return err
	}
	return p.check(printed)
}

// output runs a command in a folder. An error holds all that it printed.
func output(folder, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Minute)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = folder, &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", name, err, &stdout, &stderr)
	}
	return stdout.String(), nil
}
