package bench

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/shingle-proxy/shingle/loadtest/swarm"
)

type benchReport struct {
	Options Options     `json:"options"`
	CPUs    int         `json:"cpus"`
	Runs    []*shapeRun `json:"runs"`
	// Stopped is why the last run did not finish.
	Stopped string `json:"stopped,omitempty"`
}

type shapeRun struct {
	Shape    string    `json:"shape"`
	Findings []finding `json:"findings"`
	Figures  figures   `json:"figures"`
	Growth   []growth  `json:"import"`
	// SmallStored is what the small deployment had when its memory was read.
	SmallStored    int           `json:"small_stored"`
	ZipfColdShare  float64       `json:"zipf_cold_share"`
	HeapAfterChurn []float64     `json:"envoy_heap_after_churn_mib,omitempty"`
	Swarm          *swarm.Result `json:"swarm,omitempty"`
}

// A growth is a step of the import.
type growth struct {
	Stored  int     `json:"stored"`
	Seconds float64 `json:"seconds"`
	PeakMiB float64 `json:"shard_peak_anonymous_mib"`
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
	fmt.Fprintf(text, "Stored: %d. Held: %d, in %d tables. Shards: %d. Envoy's workers: %d. CPUs: %d.\n\n", o.Stored, o.Held, o.Tables, o.Shards, o.Workers, r.CPUs)
	writeMarkdown(text, r.findingRows())
}

func (r *benchReport) writeFigures(text *strings.Builder) {
	for i, run := range r.Runs {
		if i > 0 {
			text.WriteString("\n")
		}
		writeMarkdown(text, run.figureRows())
		fmt.Fprintf(text, "\n%.0f%% of the Zipf traffic was cold.\n", 100*run.ZipfColdShare)
		if heaps := run.HeapAfterChurn; len(heaps) > 0 {
			fmt.Fprintf(text, "Envoy's heap after each round of loading and deleting %d domains, in MiB: %.1f.\n", r.Options.Churn, heaps)
		}
		if run.Swarm != nil {
			text.WriteString("\n")
			writeMarkdown(text, swarmRows(run.Swarm))
		}
	}
}

var shapeLabels = map[string]string{sharedShape: "One shared site", tenantsShape: "A site for each tenant"}

func (r *benchReport) findingRows() [][]string {
	rows := [][]string{{"", "Target"}}
	for column, run := range r.Runs {
		rows[0] = append(rows[0], shapeLabels[run.Shape])
		for _, f := range run.Findings {
			i := slices.IndexFunc(rows, func(row []string) bool { return row[0] == f.Name })
			if i < 0 {
				i, rows = len(rows), append(rows, append([]string{f.Name, f.target()}, make([]string, len(r.Runs))...))
			}
			rows[i][2+column] = number(f.Got) + f.Unit
			if f.missed() {
				rows[i][2+column] += ": **missed**"
			}
		}
	}
	return rows
}

func (r *shapeRun) figureRows() [][]string {
	rows := [][]string{{shapeLabels[r.Shape]}}
	for _, c := range sideColumns {
		rows[0] = append(rows[0], c.label)
	}
	for _, m := range metricRows {
		if r.Figures[m.metric] == nil {
			continue
		}
		row := []string{m.label}
		for _, c := range sideColumns {
			row = append(row, number(r.Figures.get(m.metric, c.sideName)))
		}
		rows = append(rows, row)
	}
	return rows
}

func swarmRows(s *swarm.Result) [][]string {
	rows := [][]string{
		{fmt.Sprintf("A swarm of %d Envoys", s.Envoys), ""},
		{"Names held; distinct on each shard, added up", fmt.Sprintf("%d; %d", s.Held, s.Distinct)},
		{"Loading them (s)", number(s.LoadSeconds)},
		{"Shards' heap for an Envoy that holds nothing (B)", number(s.Heap.PerEnvoy)},
		{"Shards' heap for a distinct name (B)", number(s.Heap.PerDistinctName)},
		{"Shards' heap in all (MiB)", number(float64(s.Heap.After) / (1 << 20))},
	}
	for _, e := range s.Edits {
		rows = append(rows, []string{fmt.Sprintf("An edit of a name held by %d: time; shards' CPU (ms)", e.Holders), number(e.Millis) + "; " + number(e.CPUMillis)})
	}
	return append(rows, []string{"All reconnect: half are served; all are (s)", number(s.Reconnect.MedianSeconds) + "; " + number(s.Reconnect.AllSeconds)})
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
