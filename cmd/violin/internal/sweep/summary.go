package sweep

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/violin/violin/internal/file/chart"
	"github.com/violin/violin/internal/file/table"
	"github.com/violin/violin/internal/numeric/finite"
)

// censored is the metric that is null when a run needs more than it was given. Such a
// run counts as infinite, since leaving it out would flatter the median.
const censored = "queries_to_target"

// usualMetrics holds the main figure of each command. The first that the results have is the default.
var usualMetrics = []string{censored, "best_reward", "mean_return", "validation_loss", "seconds_per_step", "widths.0.gflops", "costs.0.seconds"}

// Summary holds what the finished runs have printed.
type Summary struct {
	Metric string
	Points []Point

	spec    Spec
	runs    []Run
	results []map[string]string // nil for a run that has none
}

// Point sums up the seeds at one point of the grid. Without a result, its figures are NaN.
type Point struct {
	Values                  []string
	Runs                    int
	Median, Least, Greatest float64
}

// flatten lists the scalars of a result under dotted names. Null is empty, and lists
// of numbers, such as an action, are left out.
func flatten(name string, value json.RawMessage, fields map[string]string) {
	var object map[string]json.RawMessage
	var list []json.RawMessage
	var text string
	switch {
	case json.Unmarshal(value, &text) == nil:
		fields[name] = text
	case json.Unmarshal(value, &object) == nil:
		for key, part := range object {
			flatten(strings.TrimPrefix(name+"."+key, "."), part, fields)
		}
	case json.Unmarshal(value, &list) == nil:
		for i := 0; i < len(list) && list[i][0] == '{'; i++ {
			flatten(fmt.Sprint(name, ".", i), list[i], fields)
		}
	default:
		fields[name] = string(value)
	}
}

// Summarize reads the results of the spec's runs. An empty metric means the command's usual one.
func (s Spec) Summarize(runs []Run, metric string) (*Summary, error) {
	m := &Summary{Metric: metric, spec: s, runs: runs, results: make([]map[string]string, len(runs))}
	for i, r := range runs {
		if text, _ := os.ReadFile(r.path(resultFile)); json.Valid(text) && !r.Doubted() {
			m.results[i] = map[string]string{}
			flatten("", text, m.results[i])
		}
	}
	numeric := slices.DeleteFunc(m.fields(), func(field string) bool {
		return slices.ContainsFunc(m.results, func(result map[string]string) bool {
			_, err := strconv.ParseFloat(cmp.Or(result[field], "0"), 64)
			return err != nil
		})
	})
	if at := slices.IndexFunc(usualMetrics, func(usual string) bool { return slices.Contains(numeric, usual) }); metric == "" && at >= 0 {
		m.Metric = usualMetrics[at]
	}
	if len(numeric) > 0 && !slices.Contains(numeric, m.Metric) {
		return nil, fmt.Errorf("the results, which are kept, have no number %q; choose a metric from %s", m.Metric, strings.Join(numeric, ", "))
	}
	for first := 0; first < len(runs); first += s.Seeds {
		var values []float64
		for _, result := range m.results[first : first+s.Seeds] {
			if x, err := strconv.ParseFloat(result[m.Metric], 64); err == nil {
				values = append(values, x)
			} else if result != nil && m.Metric == censored {
				values = append(values, math.Inf(1))
			}
		}
		p := Point{runs[first].Values, len(values), math.NaN(), math.NaN(), math.NaN()}
		if slices.Sort(values); p.Runs > 0 {
			p.Median, p.Least, p.Greatest = (values[(p.Runs-1)/2]+values[p.Runs/2])/2, values[0], values[p.Runs-1]
		}
		m.Points = append(m.Points, p)
	}
	return m, nil
}

func (m *Summary) fields() []string {
	all := map[string]string{}
	for _, result := range m.results {
		maps.Copy(all, result)
	}
	return slices.Sorted(maps.Keys(all))
}

func (s Spec) flags() (flags []string) {
	for _, axis := range s.Grid {
		flags = append(flags, axis.Flag)
	}
	return flags
}

// Rows returns a header and a row for each point.
func (m *Summary) Rows(format func(float64) string) [][]string {
	rows := [][]string{append(m.spec.flags(), "runs", strings.TrimSpace("median "+m.Metric), "least", "greatest")}
	for _, p := range m.Points {
		rows = append(rows, append(slices.Clip(p.Values), strconv.Itoa(p.Runs), format(p.Median), format(p.Least), format(p.Greatest)))
	}
	return rows
}

// The files that sum a sweep up.
const runsTable, summaryTable, plotFile = "runs.csv", "summary.csv", "sweep.png"

// Save writes summary.csv, runs.csv and sweep.png.
func (m *Summary) Save() error {
	header := append(m.spec.flags(), "seed", "status")
	fields := slices.DeleteFunc(m.fields(), func(field string) bool { return slices.Contains(header, field) })
	var rows [][]string
	for i, r := range m.runs {
		status := "finished"
		if m.results[i] == nil {
			status = cmp.Or(r.Failure(), "not run")
		}
		row := append(slices.Clip(r.Values), fmt.Sprint(r.Seed), status)
		for _, field := range fields {
			row = append(row, m.results[i][field])
		}
		rows = append(rows, row)
	}
	points, folder := m.Rows(table.Cell), m.spec.Folder
	return errors.Join(
		table.Write(filepath.Join(folder, runsTable), append(header, fields...), slices.Values(rows)),
		table.Write(filepath.Join(folder, summaryTable), points[0], slices.Values(points[1:])),
		m.chart().Save(filepath.Join(folder, plotFile)))
}

// chart has the first axis along the bottom, and a curve for each setting of the others.
func (m *Summary) chart() chart.Chart {
	words := m.spec.Command
	if end := slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(word, "-") }); end >= 0 {
		words = words[:end]
	}
	c := chart.Chart{Title: fmt.Sprintf("%s: median and range of %d seeds", strings.Join(words, " "), m.spec.Seeds), Y: strings.ReplaceAll(m.Metric, "_", " ")}
	across := Axis{Values: []string{"all"}}
	if len(m.spec.Grid) > 0 {
		across = m.spec.Grid[0]
	}
	var places, heights []float64
	for _, value := range across.Values {
		x, err := strconv.ParseFloat(value, 64)
		if places = append(places, x); err != nil {
			c.Names = across.Values
		}
	}
	c.Series = make([]chart.Series, len(m.Points)/len(places))
	order := make([]int, len(places))
	for i := range order {
		if order[i] = i; c.Names != nil {
			places[i] = float64(i)
		}
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(places[a], places[b]) })
	for i := range c.Series {
		s := &c.Series[i]
		s.Marks, s.Loose = true, c.Names != nil
		for j := 1; j < len(m.spec.Grid); j++ {
			s.Name = strings.TrimSpace(s.Name + " " + m.spec.Grid[j].Flag + "=" + m.Points[i].Values[j])
		}
		for _, place := range order {
			p := m.Points[place*len(c.Series)+i]
			s.Add(places[place], p.Median)
			if s.Low, s.High = append(s.Low, p.Least), append(s.High, p.Greatest); finite.All(p.Median) {
				heights = append(heights, p.Median, p.Least)
			}
		}
	}
	c.X, c.LogX, c.LogY = across.Flag, spansDecades(places), spansDecades(heights)
	return c
}

func spansDecades(values []float64) bool {
	return len(values) > 0 && slices.Min(values) > 0 && slices.Max(values) > 15*slices.Min(values)
}
