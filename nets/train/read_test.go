package train

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/violin/violin/internal/frontend/gorgon"
	"github.com/violin/violin/nets"
)

// describe lists the names and the fields of a table, or gives its error.
func describe(text string, settings ReadSettings) string {
	d, err := readTable("t.csv", strings.NewReader(text), func(int) int { return 0 }, settings)
	if err != nil {
		return err.Error()
	}
	description := fmt.Sprint(d.InputNames, d.TargetNames)
	if d.Classes != nil {
		description += fmt.Sprintf(" %q", d.Classes)
	}
	for f, place := range d.tensors() {
		if *place != nil {
			values, _ := gorgon.FloatsOf(*place)
			description += fmt.Sprintf(" %v%v", field(f), values)
		}
	}
	return description
}

var (
	named    = &nets.Fitted{Net: nets.Net{Dim: 2}, InputNames: []string{"p", "q"}, OutputNames: []string{"t"}}
	nameless = &nets.Fitted{Net: nets.Net{Dim: 2}}
	sorter   = &nets.Fitted{Net: nets.Net{Dim: 1, Outputs: 2}, InputNames: []string{"p"}, OutputNames: []string{"t"}, Classes: []string{"cat", "dog"}}
	classify = ReadSettings{Classify: true}
	tables   = []struct {
		text     string
		settings ReadSettings
		want     string
	}{
		{"p,q,t\n1,2,3", ReadSettings{}, "[p q] [t] a[1 2] value[3]"},
		{"1,2,3", ReadSettings{}, "[] [] a[1 2] value[3]"},
		{"Y,p,q\n1,2,3", ReadSettings{}, "[p q] [Y] a[2 3] value[1]"},
		{"y,x\n1,2", ReadSettings{}, "[x] [y] a[2] value[1]"},
		{"x,y,z\n1,2,3", ReadSettings{}, "[x y] [z] a[1 2] value[3]"},
		{"x,y,heat\n1,2,3", ReadSettings{}, "[x y] [heat] a[1 2] value[3]"},
		{"query,round,reward,p\n1,2,3,4", ReadSettings{}, "[p] [reward] a[4] value[3]"},
		{"s,p,note,t\n1,2,fine,", ReadSettings{Targets: []string{"T, s"}, Ignore: []string{"note"}}, "[p] [t s] a[2] value[NaN 1]"},
		{"wind,u_wind,t\n1,2,3", ReadSettings{}, "[wind u_wind] [t] a[1 2] value[3]"},
		{"age,slope,t\n1,2,3", ReadSettings{}, "[age slope] [t] a[1 2] value[3]"},
		{"p,q,t,gradient_q\n1,2,3,4", ReadSettings{}, "[p q] [t] a[1 2] value[3] gradient[NaN 4]"},
		{"p,q,gradient_p,gradient_q\n1,2,3,4", ReadSettings{}, "[p q] [] a[1 2] gradient[3 4]"},
		{"p,t,u_p,v_p,slope,curvature\n1,2,3,4,5,6\n1,2,,,,", ReadSettings{}, "[p] [t] a[1 1] u[3 NaN] v[4 NaN] value[2 2] slope[5 NaN] curvature[6 NaN]"},
		{"p,s,t,gradient_t_p,u_p,slope_s\n1,2,3,4,5,6", ReadSettings{Targets: []string{"s", "t"}}, "[p] [s t] a[1] u[5] value[2 3] gradient[NaN 4] slope[6 NaN]"},
		{"note,Q,t,p,u_p,u_q\nfine,1,2,3,4,5", ReadSettings{Model: named}, "[p Q] [t] a[3 1] u[4 5] value[2]"},
		{"1,2", ReadSettings{Model: named}, "[] [] a[1 2]"},
		{"r,s,t\n1,2,3", ReadSettings{Model: nameless}, "[r s] [t] a[1 2] value[3]"},
		{"p,t\n1,dog\n2,\n3, cat\n4,NA\n5,dog", ReadSettings{}, `[p] [t] ["cat" "dog"] a[1 2 3 4 5] value[1 NaN 0 NaN 1]`},
		{"p,t\n1,none\n2,mild\n3,-\n4,1.10\n5,+", ReadSettings{}, `[p] [t] ["+" "-" "1.10" "mild" "none"] a[1 2 3 4 5] value[4 3 1 2 0]`},
		{"5.1,3.5,cat\n4.9,3,dog", ReadSettings{}, `[] [] ["cat" "dog"] a[5.1 3.5 4.9 3] value[0 1]`},
		{"t,p\nM,1\nB,2", ReadSettings{Targets: []string{"t"}}, `[p] [t] ["B" "M"] a[1 2] value[1 0]`},
		{"p,t\n1,T\n2,F", ReadSettings{}, `[p] [t] ["F" "T"] a[1 2] value[1 0]`},
		{"p,t\n1,né à\n1,né à\n1,né à\n1,NÉ À.\n1,ne\u0301\u00a0à", ReadSettings{}, `[p] [t] ["né à"] a[1 1 1 1 1] value[0 0 0 0 0]`},
		{"p,t\n1,cat\n1,cat\n1,cat\n1,CAT", classify, `[p] [t] ["CAT" "cat"] a[1 1 1 1] value[1 1 1 0]`},
		{"p,t\n1,Co\n1,Co\n1,Co\n1,CO", ReadSettings{}, `[p] [t] ["CO" "Co"] a[1 1 1 1] value[1 1 1 0]`},
		{"Air Speed,Lift,Gradient Air Speed\n1,2,3", ReadSettings{}, "[Air Speed] [Lift] a[1] value[2] gradient[3]"},
		{"p,t\n1,True\n2,False", ReadSettings{}, `[p] [t] ["False" "True"] a[1 2] value[1 0]`},
		{"p;t\n1;10\n2;2,0\n3;-0.0\n4;2\n5;007\n6;-", classify, `[p] [t] ["0" "2" "007" "10"] a[1 2 3 4 5 6] value[3 1 0 1 2 NaN]`},
		{"p,t\n1,2\n2,3\n3,4+", classify, `[p] [t] ["2" "3" "4+"] a[1 2 3] value[0 1 2]`},
		{"label,p\n1,2", classify, `[p] [label] ["1"] a[2] value[0]`},
		{"t,p,gradient_p\n7,1,2", ReadSettings{Model: sorter}, `[p] [t] ["7"] a[1] value[0]`},
		{"x,note,value\n1.250,\"3,4\",2.125\n3.500,ok,4.750", ReadSettings{Ignore: []string{"note"}}, "[x] [value] a[1.25 3.5] value[2.125 4.75]"},
		{"x,note,value\n1.250,\"3,4\",2.125", ReadSettings{Ignore: []string{"note"}}, "[x] [value] a[1.25] value[2.125]"},
		{"p,q,note\n1.250,2,\"3,4\"", ReadSettings{Model: named}, "[p q] [t] a[1.25 2]"},
		{"p,t\n1.250,\"3,4\"", classify, `[p] [t] ["3.4"] a[1.25] value[0]`},
		{"row,col,value\n1,2,3\n1,3,4", ReadSettings{}, "[row col] [value] a[1 2 1 3] value[3 4]"},
		{"index,p\n1,2\n2,3", ReadSettings{Targets: []string{"index"}}, "[p] [index] a[2 3] value[1 2]"},
		{"id,p,t\n1,2,3", ReadSettings{Ignore: []string{"id"}}, "[p] [t] a[2] value[3]"},
		{"index,t\n1,2", ReadSettings{Model: &nets.Fitted{Net: nets.Net{Dim: 1}, InputNames: []string{"index"}}}, "[index] [] a[1]"},
		{"p,t\n1,EU\n2,NA\n3,AS\n4,", ReadSettings{}, `[p] [t] ["AS" "EU" "NA"] a[1 2 3 4] value[1 2 0 NaN]`},
		{"p,t\n1,NA", ReadSettings{Model: &nets.Fitted{Net: sorter.Net, Classes: []string{"EU", "NA"}}}, `[p] [t] ["NA"] a[1] value[0]`},
		{"p\n1", ReadSettings{Model: sorter}, `[p] [t] a[1]`},

		{"p,t\n1,2\n2,3\n3,4+", ReadSettings{}, `t.csv, line 4, column "t": "4+" is not a number; write the target as plain numbers, or ask to classify`},
		{"p,t\n1,2.5 kg\n2,$3\n3,4%", ReadSettings{}, `t.csv, line 2, column "t": "2.5 kg" is not a number; write the target as plain numbers, or ask to classify`},
		{"p,t\n1," + strings.Join(strings.Split("abcdefghijk", ""), "\n1,"), ReadSettings{}, `t.csv, column "t": it holds 11 different texts in 11 rows, such as "a"; name another target, or ask to classify if these are classes`},
		{"p,s,t\n1,2,cat", ReadSettings{Targets: []string{"s,t"}}, `t.csv, line 2, column "t": "cat" is not a number; a column of classes must be the only target`},
		{"p,s,t\n1,2,3", ReadSettings{Targets: []string{"s,t"}, Classify: true}, `t.csv, line 1: classes need one target column, not 2`},
		{"p,t,gradient_p\n1,cat,3", ReadSettings{}, `t.csv: classes cannot go with gradients, slopes or curvatures`},
		{"p,t\n1,2", ReadSettings{Model: named}, `t.csv, line 1: the model needs the column "q", which is not among ["p" "t"]`},
		{"1,2,3,4", ReadSettings{Model: nameless}, "t.csv, line 1: the model takes 2 inputs, but the table has 4 columns for them, and no names to match them by"},
		{"p,t\n1,2", ReadSettings{Targets: []string{"z"}}, `t.csv, line 1: there is no column "z" among ["p" "t"]`},
		{"t\n1", ReadSettings{}, "t.csv, line 1: the table needs a column of inputs beside its labels"},
		{"p,q,t,u_p,slope\n1,2,3,4,5", ReadSettings{}, `t.csv, line 1: the direction u lacks its column "u_q"`},
		{"p,t\n1,2\n3,inf", ReadSettings{}, `t.csv, line 3, column "t": the value is infinite`},
		{"p,t\n", ReadSettings{}, "t.csv: it has no rows"},
	}
)

func TestColumnsFindTheirUse(t *testing.T) {
	for _, c := range tables {
		if got := describe(c.text, c.settings); got != c.want {
			t.Errorf("%q gives\n%s, not\n%s", c.text, got, c.want)
		}
	}
}

func TestOmissionsAreTold(t *testing.T) {
	path, told := filepath.Join(t.TempDir(), "t.csv"), ""
	if err := os.WriteFile(path, []byte("id,p,q,r,s,t\n1,1,2,3,4,NA\n2,1,2,3,4,5\n"), 0o666); err != nil {
		t.Fatal(err)
	}
	_, err := Read(path, ReadSettings{Model: named, Ignore: []string{"s"}, Notice: func(text string) { told += text + "\n" }})
	for _, want := range []string{`row labels in column "id"`, `the columns ["r"]`, "1 of the 2 rows have no label"} {
		if err != nil || !strings.Contains(told, want) {
			t.Errorf("got %q and %v, want %q", told, err, want)
		}
	}
}

func TestPredictionsAsATable(t *testing.T) {
	model := nets.Fitted{Net: nets.Net{Dim: 2, Outputs: 2}, Values: [][]float64{{1, 2, 3, 4}}, InputNames: []string{"p", "q"}, OutputNames: []string{"s", "t"}}
	path := filepath.Join(t.TempDir(), "table.csv")
	if err := os.WriteFile(path, []byte("q,p,u_p,u_q\n10,1,1,1\n0,0,,\n"), 0o666); err != nil {
		t.Fatal(err)
	}
	d, err := Read(path, ReadSettings{Model: &model})
	if err == nil {
		err = predictions(t, model, d).WriteCSV(path)
	}
	const want = "value_s,value_t,gradient_s_p,gradient_s_q,gradient_t_p,gradient_t_q,slope_s,slope_t\n21,43,1,2,3,4,3,7\n0,0,1,2,3,4,,\n"
	if got, _ := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("got %q and %v", got, err)
	}
}

func FuzzTable(f *testing.F) {
	for i, c := range tables {
		f.Add(c.text, uint(i))
	}
	f.Fuzz(func(t *testing.T, text string, i uint) {
		if d, err := readTable("", strings.NewReader(text), func(int) int { return 0 }, tables[i%uint(len(tables))].settings); err == nil {
			if _, err := d.dataset(); err != nil {
				t.Errorf("the reader let through: %v", err)
			}
		}
	})
}
