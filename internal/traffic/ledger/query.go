package ledger

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/internal/traffic"
)

// A table has figures by a subject, which is one column or two.
type table struct {
	name, subject string
	measures      traffic.Measure // it has those before this
}

var (
	tenants = table{"shingle_tenants", "account", traffic.Measures}
	domains = table{"shingle_domains", "account, hostname", traffic.DomainMeasures}
)

// columns lists the table's measures, each in a format.
func (t table) columns(format string) string {
	var list []string
	for m := range t.measures {
		list = append(list, fmt.Sprintf(format, m))
	}
	return strings.Join(list, ", ")
}

// sums is the list that adds each measure up. PostgreSQL would give decimals.
func (t table) sums() string { return t.columns("CAST(COALESCE(SUM(%s), 0) AS BIGINT) AS %[1]s") }

// into returns where to scan those, after some other columns.
func (t table) into(f *traffic.Figures, first ...any) []any {
	for m := range t.measures {
		first = append(first, &f[m])
	}
	return first
}

// A Query chooses figures.
type Query struct {
	// Period has been rounded.
	Period
	// Account is empty for the whole deployment. Domain, if it is set, is one of its own.
	Account traffic.Account
	Domain  string
}

func (q Query) table() table {
	if q.Domain != "" {
		return domains
	}
	return tenants
}

// from returns the clause that has the query's rows of t, and its arguments. It names each row's time, so
// that both databases seek a tenant's rows, and do not pass over everyone's.
func (q Query) from(t table, coarsest Grain) (clause string, args []any) {
	only := ""
	if q.Account != "" {
		only, args = " AND account = $1", append(args, string(q.Account))
	}
	if q.Domain != "" {
		only, args = only+" AND hostname = $2", append(args, q.Domain)
	}
	var parts []string
	rows := q.rows(coarsest)
	for _, g := range grains {
		starts := []byte("-1")
		for _, at := range rows[g] {
			starts = strconv.AppendInt(append(starts, ','), at, 10)
		}
		if len(rows[g]) > 0 || len(rows) == 0 {
			parts = append(parts, fmt.Sprintf("SELECT * FROM %s WHERE grain = %d AND at IN (%s)%s", t.name, g, starts, only))
		}
	}
	return " FROM (" + strings.Join(parts, " UNION ALL ") + ") AS chosen", args
}

// Total adds up the figures.
func (l *Ledger) Total(ctx context.Context, q Query) (total traffic.Figures, err error) {
	t := q.table()
	from, args := q.from(t, Day)
	err = l.read(ctx, "SELECT "+t.sums()+from, args, t.into(&total), func() {})
	return total, err
}

// Series returns the figures of each step of a period that has whole steps.
func (l *Ledger) Series(ctx context.Context, q Query, step Grain) ([]traffic.Figures, error) {
	var (
		at     int64
		f      traffic.Figures
		t      = q.table()
		series = make([]traffic.Figures, (q.End.Unix()-q.Start.Unix())/int64(step))
	)
	from, args := q.from(t, step)
	return series, l.read(ctx, "SELECT at, "+t.sums()+from+" GROUP BY at", args, t.into(&f, &at), func() { series[(at-q.Start.Unix())/int64(step)] = f })
}

// A Ranking is a page of tenants, or of domains, by a measure from the highest down.
type Ranking struct {
	Domains       bool
	By            traffic.Measure
	Offset, Limit int
}

// A Ranked is one of those.
type Ranked struct {
	Account traffic.Account
	Domain  string
	Figures traffic.Figures
}

// Rank returns a ranking.
func (l *Ledger) Rank(ctx context.Context, q Query, r Ranking) (ranked []Ranked, err error) {
	var row Ranked
	t, subject := tenants, []any{&row.Account}
	if r.Domains || q.Domain != "" {
		t, subject = domains, append(subject, &row.Domain)
	}
	from, args := q.from(t, Day)
	query := fmt.Sprintf("SELECT %s, %s%s WHERE account <> '%s' GROUP BY %[1]s ORDER BY %[5]s DESC, %[1]s LIMIT %[6]d OFFSET %d",
		t.subject, t.sums(), from, traffic.Nobody, r.By, r.Limit, r.Offset)
	err = l.read(ctx, query, args, t.into(&row.Figures, subject...), func() { ranked = append(ranked, row) })
	return ranked, err
}

// Active returns the tenants that have had traffic in the hour of a time, or later.
func (l *Ledger) Active(ctx context.Context, since time.Time) (accounts []traffic.Account, err error) {
	var a traffic.Account
	err = l.read(ctx, "SELECT DISTINCT account FROM shingle_tenants WHERE grain = $1 AND at >= $2 AND account <> $3",
		[]any{int64(Hour), Hour.floor(since.Unix()), string(traffic.Nobody)}, []any{&a}, func() { accounts = append(accounts, a) })
	return accounts, err
}
