package main

import (
	_ "embed"
	"encoding/csv"
	"math"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
)

//go:embed diabetes.csv
var data string

const (
	measurements = 10
	features     = measurements + measurements*(measurements+1)/2
	folds        = 5
)

// fold holds the normal equations of the rows that it trains on, and the rows that it tests.
type fold struct {
	gram    *mat.SymDense
	moments *mat.VecDense
	rows    [][]float64
	targets []float64
}

type regression struct {
	folds        [folds]fold
	totalSquares float64
}

func readColumns() ([][]float64, error) {
	records, err := csv.NewReader(strings.NewReader(data)).ReadAll()
	if err != nil {
		return nil, err
	}
	columns := make([][]float64, measurements+1)
	for _, record := range records[1:] {
		for j, cell := range record {
			x, err := strconv.ParseFloat(cell, 64)
			if err != nil {
				return nil, err
			}
			columns[j] = append(columns[j], x)
		}
	}
	return columns, nil
}

func standardise(column []float64) []float64 {
	mean, deviation := stat.PopMeanStdDev(column, nil)
	floats.AddConst(-mean, column)
	floats.Scale(1/deviation, column)
	return column
}

func newRegression() (*regression, error) {
	columns, err := readColumns()
	if err != nil {
		return nil, err
	}
	columns, target := columns[:measurements], columns[measurements]
	floats.AddConst(-stat.Mean(target, nil), target)
	for _, column := range columns {
		standardise(column)
	}
	for i := range measurements {
		for j := i; j < measurements; j++ {
			columns = append(columns, standardise(floats.MulTo(make([]float64, len(target)), columns[i], columns[j])))
		}
	}
	r := &regression{totalSquares: floats.Dot(target, target)}
	for k := range r.folds {
		f := &r.folds[k]
		f.gram, f.moments = mat.NewSymDense(features, nil), mat.NewVecDense(features, nil)
		for i, y := range target {
			row := make([]float64, features)
			for j := range row {
				row[j] = columns[j][i]
			}
			if x := mat.NewVecDense(features, row); i%folds == k {
				f.rows, f.targets = append(f.rows, row), append(f.targets, y)
			} else {
				f.gram.SymRankOne(f.gram, 1, x)
				f.moments.AddScaledVec(f.moments, y, x)
			}
		}
	}
	return r, nil
}

// score returns the pooled R^2 when feature i has the penalty 10^(2 + 3 action[i]),
// or NaN if that cannot be solved.
func (r *regression) score(action []float64) float64 {
	var squares float64
	system := mat.NewSymDense(features, nil)
	for _, f := range r.folds {
		system.CopySym(f.gram)
		for i, a := range action {
			system.SetSym(i, i, system.At(i, i)+math.Pow(10, 2+3*a))
		}
		var factors mat.Cholesky
		var weights mat.VecDense
		if !factors.Factorize(system) || factors.SolveVecTo(&weights, f.moments) != nil {
			return math.NaN()
		}
		for i, row := range f.rows {
			miss := floats.Dot(row, weights.RawVector().Data) - f.targets[i]
			squares += miss * miss
		}
	}
	return 1 - squares/r.totalSquares
}
