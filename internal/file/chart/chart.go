// Package chart draws the product's plots, and writes its CSV files.
package chart

import (
	"io"
	"math"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"

	"github.com/violin/violin/internal/sys/atomicfile"
)

// Chart is a set of curves.
type Chart struct {
	Title, X, Y string
	LogX, LogY  bool
	// Names, if set, label the positions 0, 1, ... of the x axis.
	Names  []string
	Series []Series
	// Falling puts the legend at the top, which such curves leave free.
	Falling bool
}

// Series is one curve. Low and High, if set, give a bar at each point.
type Series struct {
	Name      string
	X, Y      []float64
	Low, High []float64
	// Marks draws each point, and Loose leaves out the line between them.
	Marks, Loose bool
}

// Add appends a point.
func (s *Series) Add(x, y float64) { s.X, s.Y = append(s.X, x), append(s.Y, y) }

type bars struct {
	plotter.XYs
	plotter.YErrors
}

// Save writes a PNG file. Points that the axes cannot show are left out.
func (c Chart) Save(path string) error {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text, p.Legend.Top = c.Title, c.X, c.Y, c.Falling
	p.Add(plotter.NewGrid())
	for i, s := range c.Series {
		if err := c.draw(p, i, s); err != nil {
			return err
		}
	}
	scale(&p.X, c.LogX)
	scale(&p.Y, c.LogY)
	if c.Names != nil {
		p.NominalX(c.Names...)
		p.X.Tick.Label.Rotation, p.X.Tick.Label.XAlign, p.X.Tick.Label.YAlign = math.Pi/5, -1, -0.5
		p.X.Min, p.X.Max = -0.5, float64(len(c.Names))-0.5
	}
	image, err := p.WriterTo(20*vg.Centimeter, 12*vg.Centimeter, "png")
	if err != nil {
		return err
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := image.WriteTo(w)
		return err
	})
}

func scale(axis *plot.Axis, logarithmic bool) {
	switch {
	case axis.Min > axis.Max:
	case logarithmic:
		axis.Scale, axis.Tick.Marker, axis.Min, axis.Max = plot.LogScale{}, plot.LogTicks{Prec: 6}, axis.Min/1.3, axis.Max*1.3
	case axis.Max-axis.Min <= 1e-12*math.Abs(axis.Max): // too narrow for ticks
		margin := max(1e-3*math.Abs(axis.Max), 1e-12)
		axis.Min, axis.Max = axis.Min-margin, axis.Max+margin
	}
}

func (c Chart) draw(p *plot.Plot, index int, s Series) error {
	shown := func(v float64, logarithmic bool) bool { return math.Abs(v) < 1e150 && (v > 0 || !logarithmic) }
	var data bars
	for i, x := range s.X {
		if y := s.Y[i]; shown(x, c.LogX) && shown(y, c.LogY) {
			data.XYs, data.YErrors = append(data.XYs, plotter.XY{X: x, Y: y}), append(data.YErrors, struct{ Low, High float64 }{})
			if s.Low != nil && shown(s.Low[i], c.LogY) && shown(s.High[i], c.LogY) {
				bar := &data.YErrors[len(data.YErrors)-1]
				bar.Low, bar.High = y-s.Low[i], s.High[i]-y
			}
		}
	}
	if len(data.XYs) == 0 {
		return nil
	}
	line, points, err := plotter.NewLinePoints(data.XYs)
	if err != nil {
		return err
	}
	color := plotutil.DarkColors[index%len(plotutil.DarkColors)]
	line.Color, line.Width, points.Color, points.Shape = color, vg.Points(1.5), color, plotutil.Shape(index+5)
	var legend []plot.Thumbnailer
	if !s.Loose {
		p.Add(line)
		legend = append(legend, line)
	}
	if s.Marks || len(data.XYs) == 1 {
		p.Add(points)
		legend = append(legend, points)
	}
	if s.Name != "" {
		p.Legend.Add(s.Name, legend...)
	}
	if s.Low == nil {
		return nil
	}
	spread, err := plotter.NewYErrorBars(data)
	if err == nil {
		spread.Color = color
		p.Add(spread)
	}
	return err
}
