package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/violin/violin/bench/measure"
	"github.com/violin/violin/internal/file/chart"
	"github.com/violin/violin/internal/file/table"
	"github.com/violin/violin/internal/sys/hostmem"
)

// The files in which bench hessian reports derivatives along a direction.
const ordersTable, ordersPlot, ordersWidthPlot = "orders.csv", "orders.png", "orders-width.png"

// orderReport is the cost of one derivative along a direction, in a net whose widest layer has this width.
type orderReport struct {
	Width int `json:"width"`
	measure.OrderCost
}

// measureOrders times the net, and with random weights also nets of a 16th and a quarter of its widths.
func measureOrders(ctx context.Context, c measure.Case, weights [][]float64) (orders []orderReport, err error) {
	divisors, hidden := []int{16, 4, 1}, c.Net.Hidden
	for _, divisor := range divisors {
		if divisor > 1 && (weights != nil || slices.Min(hidden) < divisor) {
			continue
		}
		c.Net.Hidden = nil
		for _, width := range hidden {
			c.Net.Hidden = append(c.Net.Hidden, width/divisor)
		}
		costs, err := measure.OrderCosts(ctx, c, weights)
		if err != nil {
			return nil, err
		}
		for _, cost := range costs {
			orders = append(orders, orderReport{slices.Max(c.Net.Hidden), cost})
		}
	}
	return orders, nil
}

// ordersText follows the table of the other costs.
func ordersText(orders []orderReport) [][]string {
	text := [][]string{{}, {"along a direction"}, {"width", "order", "time", "ratio", "least ratio", "least products", "memory"}}
	for _, o := range orders {
		text = append(text, []string{fmt.Sprint(o.Width), fmt.Sprint(o.Order), formatSeconds(o.Seconds), fmt.Sprintf("%.2f", o.TimeRatio),
			fmt.Sprintf("%.2f", o.LeastRatio), fmt.Sprint(o.LeastProducts), hostmem.Format(o.Bytes)})
	}
	return text
}

// saveOrders writes the table, and plots the cost against the order and against the width.
func saveOrders(folder, title string, orders []orderReport) error {
	byOrder := chart.Chart{Title: title, X: "order of the derivative", Y: "forward passes"}
	byWidth := chart.Chart{Title: title, X: "width", Y: "seconds", LogX: true, LogY: true, Series: make([]chart.Series, measure.HighestOrder+1)}
	var rows [][]string
	var least chart.Series
	for net := range slices.Chunk(orders, measure.HighestOrder+1) {
		measured := chart.Series{Name: fmt.Sprint("width ", net[0].Width), Marks: true}
		least = chart.Series{Name: "least products at " + measured.Name}
		for k, o := range net {
			rows = append(rows, table.Cells(float64(o.Width), float64(k), o.Seconds, float64(o.Bytes), o.TimeRatio, float64(o.LeastProducts), o.LeastRatio))
			measured.Add(float64(k), o.TimeRatio)
			least.Add(float64(k), o.LeastRatio)
			byWidth.Series[k].Name, byWidth.Series[k].Marks = fmt.Sprint("order ", k), true
			byWidth.Series[k].Add(float64(o.Width), o.Seconds)
		}
		byOrder.Series = append(byOrder.Series, measured)
	}
	byOrder.Series = append(byOrder.Series, least)
	header := []string{"width", "order", "seconds", "device_bytes", "time_ratio", "least_products", "least_ratio"}
	return errors.Join(table.Write(filepath.Join(folder, ordersTable), header, slices.Values(rows)),
		byOrder.Save(filepath.Join(folder, ordersPlot)), byWidth.Save(filepath.Join(folder, ordersWidthPlot)))
}
