package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/violin/violin/internal/backend"
)

// Profile is the time that programs spent in each of their fused steps.
type Profile struct {
	// Steps are in the order in which they first ran. A loop's are listed in its place.
	Steps []ProfiledStep

	events []backend.Event
}

// ProfiledStep adds up all the runs of one step.
type ProfiledStep struct {
	Name string `json:"name"`
	// Layers says what the step computes part of: layers and source lines, or the nodes of an ONNX file or a Gorgonia graph.
	Layers  []string `json:"layers"`
	Calls   int      `json:"calls"`
	Seconds float64  `json:"seconds"`
	// Operations counts two for a multiply-add and one for any pointwise op. Bytes is the size of the arrays read and written.
	Operations int64 `json:"operations"`
	Bytes      int64 `json:"bytes"`
	// Tasks counts the pieces that were shared among threads.
	Tasks int64 `json:"tasks"`
	// SerialSeconds were spent on one thread, and CoreSeconds on all together. IdealSeconds is what
	// the step would take if each of the back end's threads had a core, and memory kept up.
	SerialSeconds float64 `json:"serial_seconds"`
	CoreSeconds   float64 `json:"core_seconds"`
	IdealSeconds  float64 `json:"ideal_seconds"`
}

// Profiled calls run, and times the steps of every program that the process runs on the CPU or a GPU meanwhile,
// those of trainers and curvature operators included. A first run also pays for its memory, so let one go before.
// A GPU waits for each step, and replays no graph.
func Profiled(run func() error) (*Profile, error) {
	if run == nil {
		return nil, errors.New("the function to profile is nil")
	}
	recorder, err := backend.StartRecording()
	if err != nil {
		return nil, err
	}
	func() {
		defer recorder.Stop()
		err = run()
	}()
	if err != nil {
		return nil, err
	}
	if len(recorder.Steps) == 0 {
		return nil, errors.New("no program ran on the cpu or the cuda back end, which are those that can be profiled")
	}
	p := &Profile{events: recorder.Events}
	for _, s := range recorder.Steps {
		if serial := max(s.Elapsed-s.Shared.Elapsed, 0); !s.Encloses {
			p.Steps = append(p.Steps, ProfiledStep{
				Name: s.Name, Layers: s.Labels, Calls: s.Calls, Seconds: s.Elapsed.Seconds(), Operations: s.Operations, Bytes: s.Bytes, Tasks: s.Shared.Tasks,
				SerialSeconds: serial.Seconds(), CoreSeconds: (serial + s.Shared.Work).Seconds(), IdealSeconds: (serial + s.Shared.Span).Seconds(),
			})
		}
	}
	return p, nil
}

func (s *ProfiledStep) add(other ProfiledStep) {
	s.Calls, s.Seconds, s.Tasks = s.Calls+other.Calls, s.Seconds+other.Seconds, s.Tasks+other.Tasks
	s.Operations, s.Bytes = s.Operations+other.Operations, s.Bytes+other.Bytes
	s.SerialSeconds, s.CoreSeconds, s.IdealSeconds = s.SerialSeconds+other.SerialSeconds, s.CoreSeconds+other.CoreSeconds, s.IdealSeconds+other.IdealSeconds
}

// Total returns the sum of all steps. Its SerialSeconds over its CoreSeconds is the serial share of the work, and its
// CoreSeconds over its IdealSeconds the most that the back end's threads can gain over one.
func (p *Profile) Total() ProfiledStep {
	total := ProfiledStep{Name: "total"}
	if p != nil {
		for _, s := range p.Steps {
			total.add(s)
		}
	}
	return total
}

// String is a table of the steps, the slowest first. Steps of the same name, as repeated layers have, share a row.
func (p *Profile) String() string {
	if p == nil {
		return "no profile"
	}
	var rows []ProfiledStep
	places := map[string]int{}
	for _, s := range p.Steps {
		at, known := places[s.Name]
		if !known {
			at, places[s.Name], rows = len(rows), len(rows), append(rows, ProfiledStep{Name: s.Name})
		}
		rows[at].add(s)
		for _, layer := range s.Layers {
			if !slices.Contains(rows[at].Layers, layer) {
				rows[at].Layers = append(rows[at].Layers, layer)
			}
		}
	}
	slices.SortStableFunc(rows, func(a, b ProfiledStep) int { return cmp.Compare(b.Seconds, a.Seconds) })
	var text strings.Builder
	table, total := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0), p.Total()
	_, _ = fmt.Fprintln(table, "share\tms\tcalls\tGFLOP/s\tGB/s\ttasks\tserial\tstep\tlayers")
	for _, s := range slices.Concat([]ProfiledStep{total}, rows) {
		seconds := max(s.Seconds, 1e-9)
		_, _ = fmt.Fprintf(table, "%.1f%%\t%.3f\t%d\t%.1f\t%.1f\t%d\t%.0f%%\t%s\t%s\n", 100*seconds/max(total.Seconds, seconds), 1e3*s.Seconds, s.Calls,
			float64(s.Operations)/seconds/1e9, float64(s.Bytes)/seconds/1e9, s.Tasks/int64(max(s.Calls, 1)), 100*s.SerialSeconds/seconds, cell(s.Name), cell(strings.Join(s.Layers, ", ")))
	}
	_ = table.Flush() // to a strings.Builder, which cannot fail
	return text.String()
}

// cell shortens text to fit a table. Names from files may hold any character, so it escapes those that do not print.
func cell(text string) string {
	const width = 80
	quoted := fmt.Sprintf("%.*q", width, text)
	if quoted = quoted[1 : len(quoted)-1]; len([]rune(text)) > width {
		quoted += "..."
	}
	return quoted
}

// WriteTrace writes the first 262,144 runs of steps as a timeline in the Trace Event format, a JSON file that Perfetto opens.
func (p *Profile) WriteTrace(w io.Writer) error {
	if p == nil || w == nil {
		return errors.New("the profile or the writer is nil")
	}
	type arguments struct {
		Layers     []string `json:"layers"`
		Operations int64    `json:"operations"`
		Bytes      int64    `json:"bytes"`
	}
	type event struct {
		Name      string    `json:"name"`
		Phase     string    `json:"ph"`
		Process   int       `json:"pid"`
		Thread    int       `json:"tid"`
		Start     float64   `json:"ts"`
		Duration  float64   `json:"dur"`
		Arguments arguments `json:"args"`
	}
	microseconds := func(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
	events := make([]event, len(p.events))
	for i, e := range p.events {
		s, calls := e.Step, int64(e.Step.Calls)
		name := s.Name
		if len(s.Labels) > 0 {
			name = s.Labels[0] + ": " + name
		}
		events[i] = event{name, "X", 1, 1, microseconds(e.Began), microseconds(e.Elapsed), arguments{s.Labels, s.Operations / calls, s.Bytes / calls}}
	}
	return json.NewEncoder(w).Encode(map[string][]event{"traceEvents": events})
}
