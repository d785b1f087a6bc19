package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/shingle-proxy/shingle/loadtest/rig"
)

// TableOptions are those of a run in which Envoys differ only in their number of tables.
type TableOptions struct {
	counts        string
	held, samples int
}

// AddFlags implements [rig.Scenario].
func (o *TableOptions) AddFlags(flags *flag.FlagSet) {
	flags.StringVar(&o.counts, "tables", "256,1024,4096", "the numbers of tables to compare")
	flags.IntVar(&o.held, "held", 10_000, "domains that each Envoy holds when the measuring starts")
	flags.IntVar(&o.samples, "samples", 500, "cold first requests to time")
}

type tableRow struct {
	Tables        int     `json:"tables"`
	ReadySeconds  float64 `json:"ready_seconds"`
	EmptyMiB      float64 `json:"empty_resident_mib"`
	ColdP50       float64 `json:"cold_p50_ms"`
	ColdP99       float64 `json:"cold_p99_ms"`
	ColdPerSecond float64 `json:"cold_per_second"`
}

type tableReport []tableRow

// Measure implements [rig.Scenario].
func (o *TableOptions) Measure(ctx context.Context, r *rig.Rig) (rig.Report, error) {
	if o.held < 2 || o.samples < 1 {
		return nil, errors.New("-held must be at least 2, and -samples positive")
	}
	var rows tableReport
	for count := range strings.SplitSeq(o.counts, ",") {
		n, err := strconv.Atoi(count)
		if err != nil {
			return nil, fmt.Errorf("-tables: %w", err)
		}
		rows = append(rows, tableRow{Tables: n})
	}
	stored := o.held + o.samples
	f, err := r.NewFleet(ctx, rig.NumberedDomains(stored))
	if err != nil {
		return nil, err
	}
	d, err := r.Deploy(ctx, "tables", 1, rig.Tenancy{Origin: r.OriginAddr()})
	if err != nil {
		return nil, err
	}
	if err := d.GrowTo(ctx, f, stored); err != nil {
		return nil, err
	}

	sides := make([]*side, len(rows))
	for i := range rows {
		row := &rows[i]
		sides[i], err = startSide(ctx, r, sideName(fmt.Sprint("envoy-", i)), d.Shards[0].XDS, envoyOptions{row.Tables, 1}, f.At(0))
		if err != nil {
			return nil, err
		}
		row.ReadySeconds = sides[i].ready.Seconds()
		row.EmptyMiB, err = rig.ResidentMiB(ctx, sides[i].pid)
		if err != nil {
			return nil, err
		}
	}
	r.Say("filling %d Envoys", len(sides))
	filled, err := crawlAll(ctx, sides, f.Slice(1, o.held))
	if err != nil {
		return nil, err
	}
	cold, err := sampleAll(ctx, sides, f.Slice(o.held, stored))
	if err != nil {
		return nil, err
	}
	for i, s := range sides {
		rows[i].ColdP50, rows[i].ColdP99, rows[i].ColdPerSecond = cold[s.name].Millis(50), cold[s.name].Millis(99), filled[s.name].PerSecond()
	}
	return rows, nil
}

func (tableReport) Failure() error { return nil }

func (r tableReport) WriteTable(out io.Writer) error {
	rows := [][]string{{"Tables", "Start to first page (s)", "Empty Envoy (MiB)", "Cold p50 (ms)", "Cold p99 (ms)", "Cold names a second"}}
	for _, t := range r {
		rows = append(rows, []string{strconv.Itoa(t.Tables), number(t.ReadySeconds), number(t.EmptyMiB), number(t.ColdP50), number(t.ColdP99), number(t.ColdPerSecond)})
	}
	var text strings.Builder
	writeMarkdown(&text, rows)
	_, err := io.WriteString(out, text.String())
	return err
}
