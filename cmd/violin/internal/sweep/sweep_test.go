package sweep

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/violin/violin/internal/file/table"
)

func TestFolderNamesDifferOnAnyFileSystem(t *testing.T) {
	seen, long := map[string]bool{}, strings.Repeat("x", 300)
	for _, value := range []string{"a", "A", "a/b", "a_b", "a,b=c", "../..", long + "1", long + "2"} {
		name := folderName([]string{"flag=" + value, "seed=0"})
		if seen[strings.ToLower(name)] || len(name) > 120 || strings.ContainsAny(name, `/\:*?"<>|`) {
			t.Errorf("%q gives %q", value, name)
		}
		seen[strings.ToLower(name)] = true
	}
}

func TestSummary(t *testing.T) {
	s := Spec{Folder: t.TempDir(), Command: []string{"run", "x"}, Seeds: 4, Grid: []Axis{{"dim", []string{"100", "1"}}, {"model", []string{"net", "=2+2"}}}}
	runs, err := s.Runs()
	for i, queries := range strings.Fields("9 1 3 5  null 2 4 6  null null 7 -  - - - -") {
		if err = errors.Join(err, runs[i].prepare()); queries != "-" {
			err = errors.Join(err, writeText(runs[i].path(resultFile), `{"queries_to_target":`+queries+`,"best_action":[1,2],"compare":[{"queries":8}]}`))
		}
	}
	m, failure := s.Summarize(runs, "")
	if err := errors.Join(err, failure); err != nil {
		t.Fatal(err)
	}
	const want = "[[dim model runs median queries_to_target least greatest] [100 net 4 4 1 9] [100 =2+2 4 5 2 +Inf] [1 net 3 +Inf 7 +Inf] [1 =2+2 0   ]]"
	if got := fmt.Sprint(m.Rows(table.Cell)); got != want {
		t.Errorf("got %s", got)
	}
	if c := m.chart(); !c.LogX || fmt.Sprintln(c.Series[1].Name, c.Series[1].X, c.Series[1].Y) != "model==2+2 [1 100] [NaN 5]\n" {
		t.Errorf("got %+v", c)
	}
	err = m.Save()
	text, _ := os.ReadFile(filepath.Join(s.Folder, "runs.csv"))
	if lines := strings.Split(string(text), "\n"); err != nil || lines[0] != "dim,model,seed,status,compare.0.queries,queries_to_target" || lines[16] != "1,'=2+2,3,not run,," {
		t.Errorf("got %s and %v", text, err)
	}
}

func TestVersion1StaysReadable(t *testing.T) {
	s := Spec{Folder: t.TempDir(), Command: []string{"run", "sparse-net"}, Seeds: 1, Grid: []Axis{{"width", []string{"8"}}, {"dim", []string{"10"}}}}
	if err := os.CopyFS(s.Folder, os.DirFS("testdata/version1")); err != nil {
		t.Fatal(err)
	}
	release, err := s.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer release()
	if _, err := s.Open(); err == nil {
		t.Error("two sweeps share a folder")
	}
	runs, _ := s.Runs()
	if j, err := readJSON[Job](filepath.Join(s.Folder, jobFile), jobVersion); err != nil || j.ID != "7" || j.Runs[0].Args[2] != "--dim=10" || !runs[0].Finished() {
		t.Errorf("got %+v and %v", j, err)
	}
}

func TestVersion2OfAJobStaysReadable(t *testing.T) {
	if j, err := readJSON[Job]("testdata/slurm-version2.json", jobVersion); err != nil || j.ID != "7" || j.Cluster != "north" || j.Runs[0].Args[2] != "--seed=0" {
		t.Errorf("got %+v and %v", j, err)
	}
}
