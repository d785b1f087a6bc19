package bench

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/internal/traffic"
	"github.com/shingle-proxy/shingle/internal/traffic/ledger"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

// historyStart starts a month.
var historyStart = time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)

// A history is a ledger, and the way to learn its size in bytes.
type history struct {
	name string
	*ledger.Ledger
	size func() (int64, error)
}

func (o *UsageOptions) measureHistories(ctx context.Context, r *rig.Rig, db *harness.Postgres) (found findings, _ error) {
	if o.days == 0 {
		return nil, nil
	}
	path := filepath.Join(r.Dir, "usage.db")
	embedded, err1 := ledger.SQLite(path)
	served, err2 := ledger.PostgreSQL(db.URL())
	raw, err3 := sql.Open("pgx", db.URL())
	if err := cmp.Or(err1, err2, err3); err != nil {
		return nil, err
	}
	defer raw.Close()
	defer served.Close()
	defer embedded.Close()
	for _, h := range []history{
		{"SQLite", embedded, func() (int64, error) {
			if err := embedded.Close(); err != nil { // which moves its log into the file
				return 0, err
			}
			info, err := os.Stat(path)
			if err != nil {
				return 0, err
			}
			return info.Size(), nil
		}},
		{"PostgreSQL", served, func() (n int64, err error) {
			err = raw.QueryRowContext(ctx, "SELECT pg_total_relation_size('shingle_domains') + pg_total_relation_size('shingle_tenants')").Scan(&n)
			return n, err
		}},
	} {
		r.Say("writing %d days to %s", o.days, h.name)
		more, err := o.measureHistory(ctx, h)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", h.name, err)
		}
		found = append(found, more...)
	}
	return found, nil
}

func historyAccount(tenant int) traffic.Account {
	return traffic.AccountOf(fmt.Sprint("tenant-", tenant), uint64(1+tenant))
}

// fill gives every domain traffic in one minute of each day, as a router would store it.
func (o *UsageOptions) fill(ctx context.Context, l *ledger.Ledger) error {
	random := rand.New(rand.NewPCG(1, 1))
	for day := range o.days {
		b, at := traffic.NewBatch(), historyStart.AddDate(0, 0, day)
		for i := range o.domains {
			n := 1 + random.Int64N(5000)
			b.Add(&traffic.Request{Account: historyAccount(i % o.tenants), Domain: fmt.Sprintf("www.customer-%d.test", i), Figures: traffic.Figures{
				traffic.Requests: n, traffic.Detailed: n, traffic.BytesIn: 100 * n, traffic.BytesOut: 30_000 * n, traffic.Status2xx: n - n/9, traffic.Status4xx: n / 9,
			}}, at)
		}
		if err := l.AddBatch(ctx, ledger.Source{ID: "router", Mark: int64(day), Time: at}, b); err != nil {
			return err
		}
	}
	return nil
}

func (o *UsageOptions) measureHistory(ctx context.Context, h history) (findings, error) {
	start := time.Now()
	if err := o.fill(ctx, h.Ledger); err != nil {
		return nil, err
	}
	written, month := time.Since(start), ledger.MonthOf(historyStart)
	var own rig.Timing
	for i := range 50 {
		q, start := ledger.Query{Period: month, Account: historyAccount(i * 197 % o.tenants)}, time.Now()
		total, err1 := h.Total(ctx, q)
		_, err2 := h.Series(ctx, q, ledger.Day)
		top, err3 := h.Rank(ctx, q, ledger.Ranking{Domains: true, Limit: 100})
		if err := cmp.Or(err1, err2, err3); err != nil || len(top) == 0 || total[traffic.Detailed] < top[0].Figures[traffic.Detailed] {
			return nil, cmp.Or(err, fmt.Errorf("%s has %v, and the domains %v", q.Account, total, top))
		}
		own.Each = append(own.Each, time.Since(start))
	}
	start = time.Now()
	all, err := h.Rank(ctx, ledger.Query{Period: month}, ledger.Ranking{By: traffic.Detailed, Limit: o.tenants})
	ranked := time.Since(start)
	if err != nil || len(all) != min(o.tenants, o.domains) {
		return nil, cmp.Or(err, fmt.Errorf("%d tenants are ranked", len(all)))
	}
	size, err := h.size()
	row := float64(size) / float64(3*o.days*o.domains) // with its share of its tenant's
	return findings{
		finding{Name: h.name + ": a tenant's month, with its days and its top domains, at the slowest of 50", Got: own.Millis(100), Unit: " ms"}.atMost(100),
		finding{Name: h.name + ": every tenant's total for the month", Got: ranked.Seconds(), Unit: " s"}.atMost(5),
		{Name: h.name + ": domains stored a second", Got: float64(o.days*o.domains) / written.Seconds()},
		{Name: h.name + ": a month of a domain that has traffic in one hour of each day", Got: row * (30 + 30) / 1024, Unit: " KiB"},
		{Name: h.name + ": and of one that has some in every hour", Got: row * (30 + 30*24) / 1024, Unit: " KiB"},
	}, err
}
