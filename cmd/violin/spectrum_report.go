package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/curvature"
	"github.com/violin/violin/internal/file/chart"
	"github.com/violin/violin/internal/file/npz"
	"github.com/violin/violin/internal/sys/raw"
	"github.com/violin/violin/internal/sys/tensors"
)

const (
	densityProbes, densityNodes = 8, 64
	// The plot smooths over about the nodes' spacing, as a share of the spectrum's range. It goes
	// down to a share of the peak that one eigenvalue makes.
	densityWidth, densityFloor, densityPoints = 0.5 / densityNodes, 0.01, 1000
)

type spectrumReport struct {
	Operator          string         `json:"operator"`
	Loss              string         `json:"loss"`
	Parameters        int            `json:"parameters"`
	Rows              int            `json:"rows"`
	Precision         string         `json:"precision"`
	Eigenvalues       []float64      `json:"eigenvalues"`
	Residuals         []float64      `json:"residuals"`
	BottomEigenvalues []float64      `json:"bottom_eigenvalues,omitempty"`
	BottomResiduals   []float64      `json:"bottom_residuals,omitempty"`
	Converged         bool           `json:"converged"`
	traceReport                      // of the whole
	Layers            []layerReport  `json:"layers"`
	Density           *densityReport `json:"density,omitempty"`
	Products          int            `json:"products"`
	Stages            []stageReport  `json:"stages"`
	Device            string         `json:"device"`
	Seconds           float64        `json:"seconds"`
}

// traceReport is empty if the trace was left out.
type traceReport struct {
	Trace         *float64 `json:"trace,omitempty"`
	StandardError *float64 `json:"trace_standard_error,omitempty"`
}

type layerReport struct {
	Name       string `json:"name"`
	Parameters int    `json:"parameters"`
	traceReport
}

type densityReport struct {
	Nodes   [][]float64 `json:"nodes"`
	Weights [][]float64 `json:"weights"`
}

type stageReport struct {
	Name     string  `json:"name"`
	Products int     `json:"products"`
	Seconds  float64 `json:"seconds"`
}

func (r *spectrumReport) setSpectrum(s curvature.Spectrum) {
	columns := func(pairs []curvature.Eigenpair) (values, residuals []float64) {
		values, residuals = make([]float64, len(pairs)), make([]float64, len(pairs))
		for i, pair := range pairs {
			values[i], residuals[i] = pair.Value, pair.Residual
		}
		return values, residuals
	}
	r.Eigenvalues, r.Residuals = columns(s.Top)
	r.BottomEigenvalues, r.BottomResiduals = columns(s.Bottom)
	r.Converged = s.Converged
}

func (r *spectrumReport) setTrace(t curvature.Trace) {
	r.traceReport = traceReport{&t.Value, &t.StandardError}
	for i, part := range t.Params {
		r.Layers[i].traceReport = traceReport{&part.Value, &part.StandardError}
	}
}

func (r spectrumReport) title() string {
	return fmt.Sprintf("%s of the %s, %d parameters, %d rows", r.Operator, r.Loss, r.Parameters, r.Rows)
}

func (r traceReport) row(name string) []string {
	if *r.StandardError == 0 {
		return []string{name, number(*r.Trace).String(), "exact"}
	}
	return []string{name, fmt.Sprintf("%.5g", *r.Trace), fmt.Sprintf("standard error %.2g", *r.StandardError)}
}

func (r spectrumReport) print(c *console) error {
	rows := [][]string{{fmt.Sprintf("%s, %s, on %s", r.title(), r.Precision, r.Device)}}
	pair := func(rank int, value, residual float64) {
		rows = append(rows, []string{fmt.Sprint("eigenvalue ", rank), number(value).String(), fmt.Sprintf("residual %.2g", residual)})
	}
	for i, value := range r.Eigenvalues {
		pair(i+1, value, r.Residuals[i])
	}
	for i, value := range slices.Backward(r.BottomEigenvalues) {
		pair(r.Parameters-i, value, r.BottomResiduals[i])
	}
	if r.Trace != nil {
		rows = append(rows, r.row("trace"))
		for _, layer := range r.Layers {
			rows = append(rows, layer.row("  "+layer.Name))
		}
	}
	return c.table(append(rows, []string{"products", fmt.Sprint(r.Products), formatSeconds(r.Seconds)})...)
}

// save writes the files that were asked for.
func (s *spectrumStudy) save() (err error) {
	if s.density != "" {
		err = s.report.densityChart().Save(s.density)
	}
	if s.out != "" {
		err = errors.Join(err, s.saveArrays())
	}
	return err
}

func (r spectrumReport) densityChart() chart.Chart {
	nodes := slices.Concat(r.Density.Nodes...)
	low, high := floats.Min(nodes), floats.Max(nodes)
	width := densityWidth * cmp.Or(high-low, math.Abs(high), 1)
	floor := densityFloor * distuv.Normal{Sigma: width}.Prob(0) / float64(r.Parameters)
	var curve chart.Series
	for _, x := range floats.Span(make([]float64, densityPoints), low-6*width, high+6*width) {
		curve.Add(x, max(curvature.Density(*r.Density).At(x, width).Value, floor))
	}
	return chart.Chart{Title: r.title(), X: "eigenvalue", Y: "density", LogY: true, Series: []chart.Series{curve}}
}

func (s *spectrumStudy) saveArrays() error {
	arrays, dim := map[string]npz.Array{}, s.report.Parameters
	stack := func(name string, shape []int, vectors ...*engine.Array) {
		dtype, _ := tensors.DTypeOf(vectors[0].Dtype()) // an array holds floats
		var parts []io.Reader
		for _, v := range vectors {
			parts = append(parts, io.NewSectionReader(v, 0, int64(dim*dtype.Size())))
		}
		arrays[name] = npz.Array{DType: dtype, Shape: shape, More: io.MultiReader(parts...)}
	}
	for prefix, pairs := range map[string][]curvature.Eigenpair{"": s.spectrum.Top, "bottom_": s.spectrum.Bottom} {
		var values []float64
		var vectors []*engine.Array
		for _, pair := range pairs {
			values, vectors = append(values, pair.Value), append(vectors, pair.Vector)
		}
		if len(pairs) > 0 {
			arrays[prefix+"eigenvalues"] = npz.Array{DType: raw.Float64, Shape: []int{len(pairs)}, Data: raw.Bytes(values)}
			stack(prefix+"eigenvectors", []int{len(pairs), dim}, vectors...)
		}
	}
	if s.diagonal.Values != nil {
		stack("diagonal", []int{dim}, s.diagonal.Values)
		stack("diagonal_standard_error", []int{dim}, s.diagonal.StandardErrors)
	}
	return npz.Write(s.out, arrays)
}
