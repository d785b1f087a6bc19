package bench

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
)

type benchReport struct {
	Options  Options   `json:"options"`
	CPUs     int       `json:"cpus"`
	Findings []finding `json:"findings"`
	Figures  figures   `json:"figures"`
	// Stopped is why the run did not finish.
	Stopped string `json:"stopped,omitempty"`
}

// Failure is nil for a missed target, as the bench is also run to see what other settings cost.
func (r *benchReport) Failure() error {
	if r.Stopped != "" {
		return errors.New(r.Stopped)
	}
	return nil
}

// WriteTable writes Markdown.
func (r *benchReport) WriteTable(out io.Writer) error {
	var text strings.Builder
	r.writeTargets(&text)
	text.WriteString("\n")
	r.writeFigures(&text)
	_, err := io.WriteString(out, text.String())
	return err
}

func (r *benchReport) writeTargets(text *strings.Builder) {
	o := r.Options
	fmt.Fprintf(text, "Stored: %d. Held: %d, in %d buckets. Shards: %d. Envoy's workers: %d. CPUs: %d.\n\n", o.Stored, o.Held, o.Tables, o.Shards, o.Workers, r.CPUs)
	writeMarkdown(text, findingRows(r.Findings))
}

func findingRows(all []finding) [][]string {
	rows := [][]string{{"", "Target", "Measured"}}
	for _, f := range all {
		got := number(f.Got) + f.Unit
		if f.missed() {
			got += ": **missed**"
		}
		rows = append(rows, []string{f.Name, f.target(), got})
	}
	return rows
}

func (r *benchReport) writeFigures(text *strings.Builder) {
	rows := [][]string{{""}}
	for _, c := range sideColumns {
		rows[0] = append(rows[0], c.label)
	}
	for _, m := range metricRows() {
		cells := []string{m.label}
		for _, c := range sideColumns {
			cells = append(cells, number(r.Figures.get(m.metric, c.sideName)))
		}
		rows = append(rows, cells)
	}
	writeMarkdown(text, rows)
}

// number has three digits or more, and is empty for what was not measured.
func number(value float64) string {
	digits := 2
	switch size := math.Abs(value); {
	case math.IsNaN(value):
		return ""
	case size >= 100 || size == math.Trunc(size):
		digits = 0
	case size >= 10:
		digits = 1
	}
	return strconv.FormatFloat(value, 'f', digits, 64)
}

// writeMarkdown pads the cells, so that the table can be read in a terminal too.
func writeMarkdown(out *strings.Builder, rows [][]string) {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], len(cell), 1)
		}
	}
	rule := make([]string, len(widths))
	for i, width := range widths {
		rule[i] = strings.Repeat("-", width)
	}
	for _, row := range slices.Insert(rows, 1, rule) {
		for i, cell := range row {
			fmt.Fprintf(out, "| %-*s ", widths[i], cell)
		}
		out.WriteString("|\n")
	}
}
