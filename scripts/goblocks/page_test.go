package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"slices"
	"strings"
	"testing"
)

var page = strings.ReplaceAll(`Text.
<!-- go
x := 1
-->
~~~sh
no Go
~~~
~~~go
import "os"

func twice(x int) int { // doubles

	return 2 * x
}
func (p point) zero() {}
type point struct {
	x int
}
fmt.Println(twice(x)) // 2
// a remark
~~~
- In a list:
  ~~~go
  package main

  func main() {}
  ~~~
~~~go
report()
// Output:
// loss 0.1...
// done
~~~
`, "~~~", "```")

func TestBlocksJoinIntoPrograms(t *testing.T) {
	programs, err := programsOf("p.md", page)
	if err != nil || len(programs) != 2 || programs[0].source(nil) != "package main\n\nfunc main() {}\n" {
		t.Fatalf("got %v and %v", programs, err)
	}
	file, err := parser.ParseFile(token.NewFileSet(), "", programs[1].source([]string{`"os"`, `"fmt"`}), 0)
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	statements := 0
	for _, d := range file.Decls {
		if f, ok := d.(*ast.FuncDecl); ok {
			names, statements = append(names, f.Name.Name), len(f.Body.List)
		}
	}
	if !slices.Equal(names, []string{"twice", "zero", "must", "check", "main", "page"}) || statements != 4 || len(file.Imports) != 2 {
		t.Errorf("got the functions %v, %d statements and %d imports", names, statements, len(file.Imports))
	}
	if _, err := programsOf("p.md", "```go\nx := 1\n"); err == nil {
		t.Error("a block that is never closed was taken")
	}
}

func TestOutputCommentsAreChecked(t *testing.T) {
	programs, err := programsOf("p.md", page)
	if err != nil {
		t.Fatal(err)
	}
	for output, good := range map[string]bool{
		"2\nmore\nloss 0.125\ndone\n": true, "22\nloss 0.125\ndone\n": false, "2\nloss 0.2\ndone\n": false, "2\ndone\nloss 0.1\n": false, "2\nloss 0.1\n": false,
	} {
		if err := programs[1].check(output); (err == nil) != good {
			t.Errorf("%q gives %v", output, err)
		}
	}
}
