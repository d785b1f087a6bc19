package ledger

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/internal/traffic"
)

// A Source is a process that adds to the ledger.
type Source struct {
	ID, Name string
	// Mark rises with each thing that it adds. Time is up to when it has then added all.
	Mark int64
	Time time.Time
}

// advance moves a source on, and reports false if its mark has been stored already. In PostgreSQL
// it also makes the source's writers take turns.
func advance(ctx context.Context, tx *sql.Tx, s Source) (bool, error) {
	result, err := tx.ExecContext(ctx, `INSERT INTO shingle_sources AS s (id, name, mark, heard_at) VALUES ($1, $2, $3, $4)
		ON CONFLICT (id) DO UPDATE SET mark = excluded.mark, heard_at = excluded.heard_at, given_up = 0 WHERE s.mark < excluded.mark`,
		s.ID, s.Name, s.Mark, s.Time.Unix())
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}

// AddBatch stores a router's batch. It may be given the same one again, as after a failure.
func (l *Ledger) AddBatch(ctx context.Context, s Source, b *traffic.Batch) error {
	return l.write(ctx, func(tx *sql.Tx) error {
		if fresh, err := advance(ctx, tx, s); !fresh {
			return err
		}
		if err := addRows(ctx, tx, b.Rows); err != nil {
			return err
		}
		return noteOrigins(ctx, tx, b.Origins, s.Time)
	})
}

// AddReading stores what an Envoy's counters have gained since its last reading, whoever stored that.
// One that is no newer adds nothing.
func (l *Ledger) AddReading(ctx context.Context, r traffic.Reading) error {
	return l.write(ctx, func(tx *sql.Tx) error {
		if fresh, err := advance(ctx, tx, Source{r.Process, r.Name, r.Sequence, r.Received}); !fresh {
			return err
		}
		if r.Full {
			if _, err := tx.ExecContext(ctx, "UPDATE shingle_sources SET full_at = COALESCE(full_at, heard_at) WHERE id = $1", r.Process); err != nil {
				return err
			}
		}
		var (
			c      traffic.Counter
			total  int64
			before = make(map[traffic.Counter]int64)
			now    = make(map[traffic.Counter]int64, len(r.Counters))
		)
		// A counter that has gone starts again from zero, as does one that has fallen.
		if err := each(ctx, tx, "SELECT account, measure, total FROM shingle_counters WHERE source = $1",
			[]any{r.Process}, []any{&c.Account, &c.Measure, &total}, func() { before[c], now[c] = total, 0 }); err != nil {
			return err
		}
		maps.Copy(now, r.Counters)
		gains, counters := make(map[traffic.Row]*traffic.Figures), newInsert(ctx, tx, "shingle_counters (source, account, measure, total)",
			"ON CONFLICT (source, account, measure) DO UPDATE SET total = excluded.total")
		for c, total := range now {
			if total == before[c] {
				continue
			}
			counters.add([]string{r.Process, string(c.Account)}, int64(c.Measure), total)
			if total > before[c] {
				total -= before[c]
			}
			row := traffic.Row{At: r.Received.Unix(), Account: c.Account}
			gains[row] = cmp.Or(gains[row], new(traffic.Figures))
			gains[row][c.Measure] = total
		}
		if err := counters.flush(); err != nil {
			return err
		}
		return addRows(ctx, tx, gains)
	})
}

// End notes that a source will add no more, so that no period waits for it.
func (l *Ledger) End(ctx context.Context, source string) error {
	_, err := l.exec(ctx, "UPDATE shingle_sources SET ended = 1 WHERE id = $1", source)
	return err
}

// addRows adds figures to every grain. All writers go in one order, so none deadlocks with another.
func addRows(ctx context.Context, tx *sql.Tx, rows map[traffic.Row]*traffic.Figures) error {
	for _, t := range []table{tenants, domains} {
		var sums []string
		for m := range t.measures {
			sums = append(sums, fmt.Sprintf("%s = t.%[1]s + excluded.%[1]s", m))
		}
		insert := newInsert(ctx, tx, fmt.Sprintf("%s AS t (%s, grain, at, %s)", t.name, t.subject, t.columns("%s")),
			fmt.Sprintf("ON CONFLICT (grain, at, %s) DO UPDATE SET %s", t.subject, strings.Join(sums, ", ")))
		for _, g := range grains {
			merged := t.merge(rows, g)
			for _, row := range slices.SortedFunc(maps.Keys(merged), compareRows) {
				subject := []string{string(row.Account), row.Domain}[:strings.Count(t.subject, ",")+1]
				insert.add(subject, append([]int64{int64(g), row.At}, merged[row][:t.measures]...)...)
			}
		}
		if err := insert.flush(); err != nil {
			return err
		}
	}
	return nil
}

// merge returns those of rows that belong in t, added up by a grain.
func (t table) merge(rows map[traffic.Row]*traffic.Figures, g Grain) map[traffic.Row]*traffic.Figures {
	merged := make(map[traffic.Row]*traffic.Figures)
	for row, f := range rows {
		if (row.Domain != "") != (t == domains) {
			continue
		}
		row.At = g.floor(row.At)
		if earlier := merged[row]; earlier != nil {
			f = new(*f)
			f.Add(earlier)
		}
		merged[row] = f
	}
	return merged
}

func compareRows(a, b traffic.Row) int {
	return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Account, b.Account), cmp.Compare(a.Domain, b.Domain))
}

// insertRows is how many go in one statement.
const insertRows = 100

// An insert writes many rows in few statements. It remembers its first failure.
type insert struct {
	exec func(values string, args []any) error
	text []byte
	args []any
	rows int
	err  error
}

func newInsert(ctx context.Context, tx *sql.Tx, into, onConflict string) *insert {
	return &insert{exec: func(values string, args []any) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO "+into+" VALUES "+values+" "+onConflict, args...) //nolint:gosec // All text is in args.
		return err
	}}
}

// add takes a row that starts with its texts. Numbers are spelled out, as SQLite's driver takes the square of
// the number of parameters to bind them.
func (i *insert) add(texts []string, numbers ...int64) {
	i.text = append(i.text, ",("...)
	for _, text := range texts {
		i.args = append(i.args, text)
		i.text = fmt.Appendf(i.text, "$%d,", len(i.args))
	}
	for _, n := range numbers {
		i.text = append(strconv.AppendInt(i.text, n, 10), ',')
	}
	i.text[len(i.text)-1] = ')'
	if i.rows++; i.rows == insertRows {
		i.err = i.flush()
	}
}

func (i *insert) flush() error {
	if i.err == nil && i.rows > 0 {
		i.err = i.exec(string(i.text[1:]), i.args)
	}
	i.text, i.args, i.rows = i.text[:0], i.args[:0], 0
	return i.err
}
