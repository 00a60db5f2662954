package table

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

// readAll returns the names' keys and the numbers, as text.
func readAll(text string) (string, error) {
	r, err := NewReader("t.csv", strings.NewReader(text))
	if err != nil {
		return "", err
	}
	result := Key(strings.Join(r.Names, "|"))
	for {
		if more, err := r.Next(); !more {
			return result, err
		}
		row := make([]float64, len(r.Names))
		for i := range row {
			if row[i], err = r.Number(i); err != nil {
				return "", err
			}
		}
		result += fmt.Sprint(row)
	}
}

const (
	cleanFile = "wind speed,höhe,y\n0.125,-1234.5,7.413\n2,,1e-3\n"
	cleanRead = "wind speed|höhe|y[0.125 -1234.5 7.413][2 NaN 0.001]"
)

func utf16(order unicode.Endianness, mark unicode.BOMPolicy) string {
	text, _ := unicode.UTF16(order, mark).NewEncoder().String(strings.NewReplacer(",", "\t", "\n", "\r\n").Replace(cleanFile))
	return text
}

var sameAsClean = map[string]string{
	"clean":                 cleanFile,
	"no last newline":       strings.TrimSpace(cleanFile),
	"CRLF and a mark":       "\ufeff" + strings.ReplaceAll(cleanFile, "\n", "\r\n"),
	"CR":                    strings.ReplaceAll(cleanFile, "\n", "\r"),
	"Windows-1252":          strings.ReplaceAll(cleanFile, "ö", "\xf6"),
	"UTF-16":                utf16(unicode.LittleEndian, unicode.UseBOM),
	"UTF-16, big-endian":    utf16(unicode.BigEndian, unicode.UseBOM),
	"late UTF-8":            strings.Repeat("# a long preamble\n", 500) + cleanFile,
	"late Windows-1252":     strings.Repeat("# a long preamble\n", 500) + strings.ReplaceAll(cleanFile, "ö", "\xf6"),
	"any comment":           "wind speed,höhe,y\n#0.5,1,2\n# a,\"b\n0.125,-1234.5,7.413\n% a, b\n#wow!\n#N/A is missing\n  //a,b,c\n!,\"\n2,,1e-3\n#x,y",
	"padded quotes":         "\"wind speed\" , \"höhe\" ,y\n\"0.125\" ,-1234.5,7.413\n2,\"\" ,\"1e-3\"\n",
	"decimal commas":        "sep=;\nwind speed;höhe;y\n0,125;-1.234,5;7,413\n2;;1E-3\n",
	"quoted commas":         "wind speed,höhe,y\n\"0,125\",\"\u22121\u00a0234,5\",\"7,413\"\n2,NA,\"0,001\"\n",
	"thousands":             "wind speed,höhe,y\n.125,\"-1,234.5\",+7.413\n2,#N/A,0.001\n",
	"titles and blank":      "Tunnel runs, 2024,\nexported today,,\n\n,,\nwind speed,höhe,y\n\n0.125,-1234.5,7.413\n,,\n2,,1e-3\n,,\n",
	"spaces and case":       " Wind  SPEED , \"HÖHE\",Y,\n 0.125 , -1234.5,7.413,\n2, nan,1e-3,\n",
	"an index":              ",Unnamed: 0,wind speed,höhe,y\n0,0,0.125,-1234.5,7.413\n1,1,2,,1e-3\n",
	"numpy.savetxt":         "# made by hand\n# wind speed,höhe,y\n0.125,-1234.5,7.413\n# more\n2,nan,1e-3\n",
	"a percent sign":        "% wind speed,höhe,y\n0.125,-1234.5,7.413\n% more, later\n2,NaN,1e-3\n",
	"a tight mark":          "%wind speed,höhe,y\n0.125,-1234.5,7.413\n2,?,1e-3\n",
	"COMSOL":                "% Model,wing.mph\n% Dimension,2\n% Date,\"Mar 3 2024, 10:15\"\n% wind speed,höhe,y\n0.125,-1234.5,7.413\n2,NaN,1e-3\n",
	"COMSOL, aligned":       "% Model:   wing.mph\n% Nodes:   2\n% wind speed   höhe      y\n0.125          -1234.5   7.413\n2              NaN       1e-3\n",
	"savetxt, spaces":       "# wind speed,höhe,y\n1.25e-01 -1.2345e+03 7.413e+00\n2.0e+00 nan 1.0e-03\n",
	"commented units":       "# wind speed,höhe,y\n# m/s,m,K\n0.125,-1234.5,7.413\n2,,1e-3\n",
	"units":                 "Tunnel runs\nwind speed,höhe,y\nm/s,Meter,1\n0.125,-1234.5,7.413\nwind speed,höhe,y\nm/s,Meter,1\n2,,1e-3\n",
	"no units":              "```csv\nwind speed,höhe,y\n-,-,\n0.125,-1234.5,7.413\n2,,1e-3\n```\n",
	"units below a comment": "% wind speed,höhe,y\n(knots),,[-]\n0.125,-1234.5,7.413\n2,,1e-3\n",
	"aligned, with a gap":   "Run 7 of 2024\nwind speed  höhe     y\n[m/s]       [m]      [K]\n----------  -------  -----\n0.125       -1234.5  7.413\n2                    1e-3\n",
	"aligned by tabs":       "wind speed\thöhe\t\ty\n0.125\t\t-1234.500\t7.413\n2\t\t.\t\t1e-3\n",
	"aligned, commas":       "wind speed     höhe      y\n     0,125  -1234,5  7,413\n         2        -  0,001\n",
	"Markdown":              "| wind speed | höhe | y |\n|---|---:|---|\n| 0.125 | -1234.5 | 7.413 |\n| 2 | | 1e-3 |\n",
	"Fortran":               " ! wind speed  höhe  y\n  1.2500D-01 -1.2345D+03  0.7413E+001\n  2.0000D+00         NaN  1.0d-3\n",
	"R write.table":         "\"wind speed\" \"höhe\" \"y\"\n\"3\" 0.125 -1234.5 7.413\n\"7\" 2 NA 0.001\n",
	"R, commas":             "\"wind speed\",\"höhe\",\"y\"\n\"a\",0.125,-1234.5,7.413\n\"b\",2,NA,0.001\n",
	"R, unquoted":           "wind speed\thöhe\ty\n1\t0.125\t-1234.5\t7.413\n2\t2\tNA\t0.001\n",
	"R write.csv2":          "\"\";\"wind speed\";\"höhe\";\"y\"\n\"1\";0,125;-1234,5;7,413\n\"2\";2;NA;0,001\n",
	"pandas to_string":      "     wind speed    höhe      y\nrun                           \n4         0.125 -1234.5  7.413\n9         2.000     NaN  0.001\n",
	"MATLAB row names":      "Row,wind speed,höhe,y\nfirst,0.125,-1234.5,7.413\nsecond,2,NaN,0.001\n",
	"NumPy scalars":         "wind speed,höhe,y\nnp.float64(0.125),-1234.5,7.413\nnp.int64(2),--,1e-3\n",
	"a preamble":            "Samples,2,ok\nOperator,none,today\n\nwind speed,höhe,y\n0.125,-1234.5,7.413\n2,,1e-3\n",
	"joined files":          "wind speed,höhe,y\n0.125,-1234.5,7.413\nwind speed,höhe,y\n2,,1e-3\n",
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for name, text := range sameAsClean {
		if got, err := readAll(text); got != cleanRead || err != nil {
			t.Errorf("%s: got %s and %v", name, got, err)
		}
	}
	for text, want := range map[string]string{
		"1,,3\n4,5,6\n":      "1|2|3[1 NaN 3][4 5 6]",
		"1,2,\n4,5,6\n":      "1|2|3[1 2 NaN][4 5 6]",
		"1,5;2,5\n3,5;4,5\n": "1|2[1.5 2.5][3.5 4.5]",
		"0,1,2\n3,4,5\n":     "1|2|3[0 1 2][3 4 5]",
		"0,1\n3.5,4.5\n":     "0|1[3.5 4.5]",
		",0,1\n0,3,4\n":      "0|1[3 4]",
		",0\n7,3\n":          "0[3]",
		"   1.0e+00   2.0e+00\n   3.0e+00  -4.0e+00\n": "1|2[1 2][3 -4]",
		"a b c\n1 2 3\n":                            "a|b|c[1 2 3]",
		"Some results here\na b c\n1 2 3\n":         "a|b|c[1 2 3]",
		"x (m) y [s]\n1 2\n":                        "x (m)|y [s][1 2]",
		"# a b c\n1,2,3\n":                          "a|b|c[1 2 3]",
		"# made by hand\n1,2\n":                     "1|2[1 2]",
		"  a b\n1 5 6\n2 7 8\n":                     "a|b[5 6][7 8]",
		"x\n1 234\n2 345\n":                         "x[1234][2345]",
		"x , y\n1 , 2\n":                            "x|y[1 2]",
		"a,b\nTrue,FALSE\n.false.,true\n":           "a|b[1 0][0 1]",
		" T 1.5\n F 2.5\n T 3.5\n":                  "1|2[1 1.5][0 2.5][1 3.5]",
		"x,y\n(1.5),2-\n\"(1,234.5)\",3\n":          "x|y[-1.5 -2][-1234.5 3]",
		"T,F\n1,2\n":                                "t|f[1 2]",
		"x,400,410\n1,2,3\n":                        "x|400|410[1 2 3]",
		"x\n987\n1.234\n":                           "x[987][1.234]",
		"x;y\n987;0.5\n1.234;2\n":                   "x|y[987 0.5][1.234 2]",
		"x;y\n0.5;0,5\n1.234;1.234\n":               "x|y[0.5 0.5][1.234 1234]",
		"index,y\n1.33,2\n1.5,3\n":                  "index|y[1.33 2][1.5 3]",
		"row,col,y\n1,2,3\n2,1,4\n":                 "row|col|y[1 2 3][2 1 4]",
		"no.,y\n1,2\n1,3\n":                         "no.|y[1 2][1 3]",
		"index,y\n7,2\n3,3\n":                       "y[2][3]",
		"id,y\n7,2\n7,3\n":                          "y[2][3]",
		"id,y\n#1,2\n#2,3\n":                        "y[2][3]",
		"#,y\n1,2\n2,3\n":                           "y[2][3]",
		"id,y\n\"# a\",2\n\"b\" c,3\n\"d\n\n\",4\n": "y[2][3][4]",
		"x\n1.234\n":                                "x[1.234]",
		"x,y\n1.234,\u22121.234\n":                  "x|y[1.234 -1.234]",
		"x;y\n1.234;2,5\n":                          "x|y[1234 2.5]",
		"x,y\ninf,-Infinity\n":                      "x|y[+Inf -Inf]",
	} {
		if got, err := readAll(text); got != want || err != nil {
			t.Errorf("%q: got %s and %v, want %s", text, got, err, want)
		}
	}
}

func TestRefusalsNameThePlaceAndTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                           "t.csv: it holds no table",
		"PK\x03\x04":                 "save it as CSV",
		"x,y\n1,2\n\n3,tall\n":       `t.csv, line 4, column "y": "tall" is not a number`,
		"x,y\n1,0x10\n":              `"0x10" is not a number`,
		"x,y\n1,1e999\n":             `line 2, column "y": 1e999 is too large`,
		"x,y,z\n1,2,3\n4,5":          "line 3: it has 2 fields, but the header has 3",
		"x,y\n1,2\n3,4\n1,5,2\n":     "line 4: it has 3 fields",
		"x,y\n1,5,2\n2,5,3\n":        "line 2: it has 3 fields",
		"x y z\n1 2 3\n4 5\n6 7 8\n": "line 3: it has 2 fields",
		"x,y\nlow,high\n1,2\n":       `line 2, column "x": "low" is not a number`,
		"x,y\n5 m,3 s\n1,2\n":        `line 2, column "x": "5 m" is not a number`,
		"x,y\n1,$2\n$3,$4\nfew,many\n5,6\n7,8\n9,9\n1,2\n": `line 2, column "y": "$2" is not a number`,
		"x y\n$3 $4\n5 6\n":             `line 2, column "x": "$3" is not a number`,
		"x,y\n1,F\n2,M\n":               `"F" is not a number`,
		"x,,y\n1,2,3\n":                 "column 2 holds numbers, but the header gives it no name",
		",x\n1,2\n2,3\nTotal,5\n":       `line 4: the row "Total" sums up`,
		strings.Repeat("1", sniffBytes): "longer than 8 MB",
		"x;y\n987;5\n1.234;6\n":         `line 3, column "x": "1.234" could have decimals or thousands`,
		"x;y\n0,5;1.250\n1,5;low\n":     `"1.250" could have decimals or thousands`,
		"x;y\n987;1.234\n":              `"1.234" could have decimals or thousands`,
		"x\ty\n987\t5\n1.234\t6\n":      `"1.234" could have decimals or thousands`,
		"x\ty\n" + strings.Repeat("1.234\t6\n", 300) + "1\t2,5\n": `line 302, column "y": beside "2,5", "1.234" could`,
		"id,y\nred,1\n#ff0000,2\nblue,3\n":                        "line 3: this could be a comment or a row",
		"x,y\n1,1\n#NV,2\n3,3\n":                                  "line 3: this could be a comment or a row",
		"x,y\n1,1\n#DIV/0!,2\n3,3\n":                              `"#DIV/0!" is not a number`,
		"id,y\n\"a,1\nb,2":                                        "line 2: a quotation mark is never closed",
		"id,y\n\"a,1\n\"b\",2\n":                                  "line 2: a quotation mark is never closed",
		utf16(unicode.BigEndian, unicode.IgnoreBOM):               "save it as UTF-8",
		"x,x\n1,2\n":                  "this name twice",
		",id\n1,2\n":                  "no column but an index",
		"x;y\n1,234;5\n":              `line 2, column "x": "1,234" could have decimals or thousands`,
		"x,y\n1,2\n3,\"4\n5,6\n7,8\n": "line 3: a quotation mark is never closed",
	} {
		if _, err := readAll(text); !errors.As(err, new(*Error)) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %q", text, err, want)
		}
	}
}

func TestColumnsOfText(t *testing.T) {
	for text, want := range map[string]string{
		"5.1,3.5,1.4,setosa\n4.9,3,1.4,setosa\n":     "1|2|3|4: 5.1|3.5|1.4|setosa",
		"T,2,8,3\nI,5,12,3\n":                        "1|2|3|4: T|2|8|3",
		"label,x\nm,1.5\ns,2\n":                      "label|x: m|1.5",
		"x,label\n,m\n2,s\n":                         "x|label: |m",
		"sample,400,410\na,1,2\nb,3,4\n":             "sample|400|410: a|1|2",
		"kind,size\n'=a,1\n\"% fat\",2\n":            "kind|size: =a|1",
		"kind       x\nred wine   1\nrose       2\n": "kind|x: red wine|1",
	} {
		r, err := NewReader("", strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		more, err := r.Next()
		var cells []string
		for i := 0; more && i < len(r.Names); i++ {
			cells = append(cells, r.Text(i))
		}
		second, _ := r.Next()
		if got := strings.Join(r.Names, "|") + ": " + strings.Join(cells, "|"); got != want || err != nil || !second {
			t.Errorf("%q: got %s and %v, want %s and another row", text, got, err, want)
		}
	}
}

func TestLabelsThatRepeatLateAreData(t *testing.T) {
	grid := func(padding, rows int) string {
		var text strings.Builder
		for i := range 2 * rows {
			fmt.Fprintf(&text, "%d,%s1\n", i%rows, strings.Repeat(" ", padding))
		}
		return "row,y\n" + text.String()
	}
	if got, err := readAll(grid(0, 1000)); err != nil || !strings.HasPrefix(got, "row|y[0 1][1 1]") {
		t.Errorf("got %.40s and %v", got, err)
	}
	if _, err := readAll(grid(sniffBytes/500, 501)); err == nil || !strings.Contains(err.Error(), `line 503, column "row": this was taken for a column of row labels`) {
		t.Errorf("beyond the start, got %v", err)
	}
}

func TestWhatIsLeftOutIsCounted(t *testing.T) {
	for text, want := range map[string]string{
		cleanFile:                           "",
		"sep=;\nx;y\n\n1;2\n":               "",
		"# x,y\n1,2\n":                      "",
		"| x | y |\n|---|---|\n| 1 | 2 |\n": "",
		"# 1,2,cat\n3,4,dog\n5,6,dog\n":     "1 comment",
		",x\n0,1\n":                         "column 1 (it has no name)",
		"x,note\n1,\"a\n2,b\"\n3,c\n":       "1 line within a quoted cell",
		"Runs\nof May\nid,x,y\n,m,s\n1,2,3\n# a\n#b,c\nid,x,y\n2,3,4\n": `the row labels in column "id" (rename it if it is data), 2 lines above the header, 1 row of units, 1 repeated header, 2 comments`,
	} {
		r, err := NewReader("t", strings.NewReader(text))
		for more := true; more && err == nil; {
			more, err = r.Next()
		}
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		got := ""
		if r.Tell(func(text string) { got = strings.TrimPrefix(text, "t: not taken for data: ") }); got != want {
			t.Errorf("%q: got %q, not %q", text, got, want)
		}
	}
}

func TestAnyTextReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rows := [][]string{{"plain", "1"}, {rapid.StringMatching(`[a#%!/",;][a#%!/", \n]{0,6}a`).Draw(t, "cell"), "2"}, {"plain", "3"}}
		var text bytes.Buffer
		if err := WriteTo(&text, []string{"kind", "x"}, slices.Values(rows)); err != nil {
			t.Fatal(err)
		}
		r, err := NewReader("", strings.NewReader(text.String()))
		if err != nil {
			t.Fatal(err)
		}
		for _, row := range rows {
			if more, err := r.Next(); !more || r.Text(0) != row[0] || r.Text(1) != row[1] {
				t.Fatalf("%q lost %q: %v", &text, row, err)
			}
		}
	})
}

func TestANameMayStartLikeAComment(t *testing.T) {
	for _, name := range []string{"% fat", "%fat", "# of legs"} {
		if r, err := NewReader("", strings.NewReader(name+",y\n1,2\n")); err != nil || r.Find(name) != 0 {
			t.Errorf("%q: got %+v and %v", name, r, err)
		}
	}
}

func TestFindMindsCaseOnlyWhereItMust(t *testing.T) {
	r, err := NewReader("", strings.NewReader("Notes\nT,t,Wind Speed\nhot,late,high\nx,y,z\n"))
	if err != nil || r.Find("T") != 0 || r.Find("t") != 1 || r.Find("gust", " wind  speed") != 2 || r.Find("gust") != -1 {
		t.Errorf("got %+v and %v", r, err)
	}
}

func TestWhatIsWrittenReadsBackExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := []string{"=sum(A1)", "a, \"b\"", "-c", "d;e"}[:rapid.IntRange(1, 4).Draw(t, "columns")]
		number := rapid.OneOf(rapid.Float64(), rapid.Map(rapid.IntRange(-9999, 9999), func(n int) float64 { return float64(n) / 1000 }))
		want, cells := Key(strings.Join(names, "|")), [][]string(nil)
		for _, row := range rapid.SliceOfN(rapid.SliceOfN(number, len(names), len(names)), 1, 5).Draw(t, "rows") {
			want, cells = want+fmt.Sprint(row), append(cells, Cells(row...))
		}
		var text bytes.Buffer
		if err := WriteTo(&text, names, slices.Values(cells)); err != nil || !strings.HasPrefix(text.String(), "'=") {
			t.Fatalf("wrote %q with error %v", &text, err)
		}
		if got, err := readAll(text.String()); got != want || err != nil {
			t.Errorf("%q read back as %s and %v", &text, got, err)
		}
	})
	if Cell(math.NaN()) != "" {
		t.Error("NaN is not an empty cell")
	}
}

func FuzzReader(f *testing.F) {
	for _, text := range sameAsClean {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := readAll(text); err != nil && !errors.As(err, new(*Error)) {
			t.Errorf("the error %q has no place", err)
		}
	})
}
