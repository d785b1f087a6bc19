package ledger

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"log"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/internal/traffic"
)

var (
	postgres  *harness.Postgres
	databases atomic.Int32
)

func TestMain(m *testing.M) {
	var err error
	if postgres, err = harness.StartPostgres(context.Background()); err != nil {
		log.Fatal(err)
	}
	defer postgres.Close()
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// onBoth runs a test on an empty database of each kind. Each call of open is as another process would make it.
func onBoth(t *testing.T, test func(t *testing.T, open func() *Ledger)) {
	t.Helper()
	name := fmt.Sprint("test", databases.Add(1))
	server, err := PostgreSQL(postgres.URL())
	check(t, err)
	defer server.Close()
	_, err = server.db.ExecContext(t.Context(), "CREATE DATABASE "+name)
	check(t, err)
	path := filepath.Join(t.TempDir(), "a file? #1.db")
	for kind, open := range map[string]func() (*Ledger, error){
		"SQLite": func() (*Ledger, error) { return SQLite(path) },
		"PostgreSQL": func() (*Ledger, error) {
			return PostgreSQL(strings.Replace(postgres.URL(), "/postgres?", "/"+name+"?", 1))
		},
	} {
		t.Run(kind, func(t *testing.T) {
			test(t, func() *Ledger {
				l, err := open()
				check(t, err)
				t.Cleanup(func() { l.Close() })
				return l
			})
		})
	}
}

const acme, globex traffic.Account = "acme/00000000000000ab", "globex/00000000000000cd"

// midnight starts a month.
var (
	midnight = time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)
	always   = Period{midnight.AddDate(0, -1, 0), midnight.AddDate(0, 1, 0)}
)

func reading(process string, at time.Duration, requests int64) traffic.Reading {
	return traffic.Reading{
		Process: process, Name: process, Sequence: int64(at), Received: midnight.Add(at),
		Counters: map[traffic.Counter]int64{{Account: acme, Measure: traffic.Requests}: requests},
	}
}

func (l *Ledger) requests(t *testing.T, q Query) int64 {
	t.Helper()
	total, err := l.Total(t.Context(), q)
	check(t, err)
	return total[traffic.Requests]
}

func TestAReadingCountsOnceWhoeverStoresItAndInWhateverOrder(t *testing.T) {
	onBoth(t, func(t *testing.T, open func() *Ledger) {
		t.Helper()
		one, other := open(), open()
		gone := reading("a", 4*time.Second, 0)
		gone.Counters = nil
		for i, c := range []struct {
			reading traffic.Reading
			want    int64
		}{
			{reading("a", -time.Second, 10), 10},
			{reading("a", -time.Second, 10), 10},
			{reading("a", 2*time.Second, 25), 25},
			{reading("a", time.Second, 20), 25}, // it has waited in another router
			{reading("b", time.Second, 7), 32},
			{reading("a", 3*time.Second, 4), 36}, // its counter has started again
			{gone, 36},
			{reading("a", 5*time.Second, 9), 45},
		} {
			check(t, []*Ledger{one, other}[i%2].AddReading(t.Context(), c.reading))
			equal(t, one.requests(t, Query{Period: always, Account: acme}), c.want)
		}
		equal(t, one.requests(t, Query{Period: MonthOf(midnight.Add(-time.Second))}), 10)
	})
}

func TestRoutersThatWriteAtOnceLoseNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, open func() *Ledger) {
		t.Helper()
		const routers, rounds, names = 3, 4, 120
		check(t, open().migrate(t.Context(), migrations)) // SQLite is one process's to create
		var group errgroup.Group
		for router := range routers {
			l := open()
			group.Go(func() (err error) {
				for mark := int64(1); mark <= 2*rounds && err == nil; mark++ { // each batch is stored twice
					b := traffic.NewBatch()
					for i := range names {
						b.Add(&traffic.Request{Account: acme, Domain: fmt.Sprintf("%d's.test", i), Figures: traffic.Figures{traffic.Requests: 1, traffic.Detailed: 1}}, midnight)
					}
					if err = l.AddBatch(t.Context(), Source{ID: fmt.Sprint(router), Mark: (mark + 1) / 2, Time: midnight}, b); err == nil {
						err = l.AddReading(t.Context(), reading("a", time.Duration(mark)*time.Second, 100*mark))
					}
				}
				return err
			})
		}
		check(t, group.Wait())
		total, err := open().Total(t.Context(), Query{Period: always})
		check(t, err)
		equal(t, total, traffic.Figures{traffic.Requests: 200 * rounds, traffic.Detailed: routers * rounds * names})
		equal(t, open().requests(t, Query{always, acme, "7's.test"}), routers*rounds)
	})
}

func TestAnyPeriodAddsUpToItsMinutes(t *testing.T) {
	onBoth(t, func(t *testing.T, open func() *Ledger) {
		t.Helper()
		const minutes = 4 * 24 * 60
		l, random, b := open(), rand.New(rand.NewPCG(1, 1)), traffic.NewBatch()
		at := func(minute int) time.Time { return midnight.Add(time.Duration(minute) * time.Minute) }
		var truth [minutes]int64
		for range 300 {
			minute, n := random.IntN(minutes), random.Int64N(1<<50)
			truth[minute] += n
			b.Add(&traffic.Request{Account: acme, Domain: "shop.test", Figures: traffic.Figures{traffic.Requests: n}}, at(minute))
			b.Add(&traffic.Request{Account: globex, Domain: "shop.test", Figures: traffic.Figures{traffic.Requests: 1}}, at(minute))
		}
		check(t, l.AddBatch(t.Context(), Source{ID: "r", Mark: 1, Time: midnight}, b))
		sum := func(from, to int) (n int64) {
			for _, each := range truth[from:to] {
				n += each
			}
			return n
		}
		for range 40 {
			from := random.IntN(minutes)
			to := from + random.IntN(minutes-from)
			equal(t, l.requests(t, Query{Period{at(from), at(to)}, acme, "shop.test"}), sum(from, to))
		}
		equal(t, l.requests(t, Query{Period: Period{midnight, midnight}}), 0)
		series, err := l.Series(t.Context(), Query{Period{at(61), at(2000)}.Widen(Hour), acme, "shop.test"}, Hour)
		check(t, err)
		equal(t, len(series), 33)
		for i, f := range series {
			equal(t, f[traffic.Requests], sum(60*(i+1), 60*(i+2)))
		}
		for offset, want := range []traffic.Account{acme, globex} {
			ranked, err := l.Rank(t.Context(), Query{Period: always}, Ranking{Domains: true, Offset: offset, Limit: 1})
			check(t, err)
			equal(t, ranked, []Ranked{{want, "shop.test", traffic.Figures{traffic.Requests: []int64{sum(0, minutes), 300}[offset]}}})
		}
	})
}

func TestPeriodsThatMeetAddUpAfterPruning(t *testing.T) {
	onBoth(t, func(t *testing.T, open func() *Ledger) {
		t.Helper()
		l, keep, now := open(), Retention{time.Hour, 24 * time.Hour, 3 * 24 * time.Hour}, midnight.Add(100*time.Hour+7*time.Minute)
		for i := range int64(150) {
			check(t, l.AddReading(t.Context(), reading("a", time.Duration(i)*40*time.Minute, i+1)))
		}
		check(t, l.Prune(t.Context(), keep, now))
		for cut := midnight; cut.Before(now); cut = cut.Add(211 * time.Minute) {
			before, after := keep.Round(Period{midnight, cut}, now), keep.Round(Period{cut, always.End}, now)
			equal(t, l.requests(t, Query{Period: before})+l.requests(t, Query{Period: after}), 150-36) // the first day has gone
		}
		var rows [3]int
		for i, g := range grains {
			check(t, l.db.QueryRowContext(t.Context(), "SELECT COUNT(*) FROM shingle_tenants WHERE grain = $1", int64(g)).Scan(&rows[i]))
		}
		equal(t, rows, [3]int{1, 28, 4})

		check(t, l.Prune(t.Context(), keep, now.Add(2*sourceMemory)))
		check(t, l.db.QueryRowContext(t.Context(), "SELECT (SELECT COUNT(*) FROM shingle_counters) + COUNT(*) FROM shingle_sources").Scan(&rows[0]))
		equal(t, rows[0], 0)
	})
}

func TestAPeriodIsCompleteOnceEverySourceHasPassedIt(t *testing.T) {
	onBoth(t, func(t *testing.T, open func() *Ledger) {
		t.Helper()
		l, february := open(), Period{always.Start, midnight}
		expect := func(now time.Duration, want bool, awaited ...string) {
			t.Helper()
			complete, got, err := l.Completeness(t.Context(), february, midnight.Add(now))
			if err != nil || complete != want || !slices.Equal(got, awaited) {
				t.Errorf("after %v: got %v, %v, %v; want %v, %v", now, complete, got, err, want, awaited)
			}
		}
		for _, process := range []string{"busy", "killed", "stopped"} {
			check(t, l.AddReading(t.Context(), reading(process, -time.Second, 1)))
		}
		expect(0, false)
		expect(24*time.Hour, false, "busy", "killed", "stopped")
		check(t, l.End(t.Context(), "stopped"))
		check(t, l.AddReading(t.Context(), reading("busy", time.Second, 2)))
		expect(time.Hour, false, "killed")
		check(t, l.GiveUp(t.Context(), midnight))
		expect(time.Hour, true)
		check(t, l.AddReading(t.Context(), reading("killed", -time.Millisecond, 2))) // it was only cut off
		expect(time.Hour, false, "killed")
		check(t, l.End(t.Context(), "killed"))

		full := reading("full", -time.Hour, 1)
		for _, at := range []time.Duration{0, 4 * time.Hour} {
			full.Full, full.Sequence, full.Received = true, int64(at), full.Received.Add(at)
			check(t, l.AddReading(t.Context(), full))
		}
		expect(24*time.Hour, false, "full")
	})
}

func TestAnOriginFailsAfterThreeAndRecoversAtNineInTen(t *testing.T) {
	onBoth(t, func(t *testing.T, open func() *Ledger) {
		t.Helper()
		l := open()
		for i, c := range []struct {
			answered, failed int64
			failing          bool
		}{{0, 2, false}, {1, 1, true}, {8, 2, true}, {5, 0, true}, {0, 1, true}, {5, 0, true}, {4, 0, false}, {8, 2, false}, {0, 1, false}} {
			b := traffic.NewBatch()
			b.Origins[traffic.Origin{Site: "acme/web", Cluster: "api"}] = &traffic.Outcomes{Answered: c.answered, Failed: c.failed, Cause: traffic.OriginTLS}
			b.Origins[traffic.Origin{Site: "acme/web", Cluster: "pages"}] = &traffic.Outcomes{Answered: 1000}
			check(t, l.AddBatch(t.Context(), Source{ID: "r", Mark: int64(i), Time: midnight}, b))
			suspects, err := l.Suspects(t.Context())
			check(t, err)
			equal(t, suspects["acme/web"].Cause == traffic.OriginTLS, c.failing)
		}
		check(t, l.Clear(t.Context(), "acme/web", midnight.Add(time.Second)))
		suspects, err := l.Suspects(t.Context())
		check(t, err)
		equal(t, len(suspects), 0)
	})
}

func TestAMigrationIsWholeOrNothingAndALaterSchemaIsRefused(t *testing.T) {
	var sums []string
	for _, step := range migrations {
		sums = append(sums, fmt.Sprintf("%.8x", sha256.Sum256([]byte(step))))
	}
	equal(t, sums, []string{"5ea34ae237c007d5"}) // a step that has been released never changes: add another

	onBoth(t, func(t *testing.T, open func() *Ledger) {
		t.Helper()
		check(t, open().AddReading(t.Context(), reading("a", 0, 7)))
		next := append(slices.Clip(migrations), "ALTER TABLE shingle_tenants ADD COLUMN more BIGINT NOT NULL DEFAULT 0;")
		if open().migrate(t.Context(), append(slices.Clip(next), "NOT SQL;")) == nil {
			t.Fatal("a bad step has passed")
		}
		equal(t, open().requests(t, Query{Period: always}), 7)

		var group errgroup.Group
		later := []*Ledger{open(), open()}
		for _, l := range later {
			group.Go(func() error { return l.migrate(t.Context(), next) })
		}
		check(t, group.Wait())
		equal(t, later[0].requests(t, Query{Period: always}), 7)
		if err := open().write(t.Context(), func(*sql.Tx) error { return nil }); err == nil || !strings.Contains(err.Error(), "use the later release") {
			t.Errorf("an earlier release gets %v", err)
		}
	})
}

func TestABadURLIsNotQuoted(t *testing.T) {
	if _, err := PostgreSQL("postgres://shingle:hunter2%zz@db/x"); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
