package collect

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.opentelemetry.io/otel/metric/noop"

	"github.com/shingle-proxy/shingle/internal/traffic"
	"github.com/shingle-proxy/shingle/internal/traffic/ledger"
)

func TestHoursWithoutTheDatabaseCountWhereTheyBelong(t *testing.T) {
	const acme traffic.Account = "acme/00000000000000ab"
	dir := filepath.Join(t.TempDir(), "away")
	l, err := ledger.SQLite(filepath.Join(dir, "usage.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	c, start := New("router", l, noop.Meter{}, slog.New(slog.DiscardHandler)), time.Now().Truncate(time.Hour).Add(-3*time.Hour)
	for minute := range 4 * 60 {
		at := start.Add(time.Duration(minute) * time.Minute)
		c.Read(traffic.Reading{Process: "a", Sequence: int64(minute), Received: at, Counters: map[traffic.Counter]int64{{Account: acme}: int64(minute + 1)}})
		c.Count(t.Context(), &traffic.Request{Account: acme, Figures: traffic.Figures{traffic.Detailed: 1}})
		if minute%30 == 0 && c.Store(t.Context()) == nil {
			t.Fatal("the database is there")
		}
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if err := c.Store(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	series, err := l.Series(t.Context(), ledger.Query{Period: ledger.Period{Start: start, End: start.Add(5 * time.Hour)}}, ledger.Hour)
	var (
		requests [5]int64
		detailed int64
	)
	for i, f := range series {
		requests[i], detailed = f[traffic.Requests], detailed+f[traffic.Detailed]
	}
	if err != nil || requests != [5]int64{0, 120, 60, 60} || detailed != 240 || len(c.readings) > 0 { // as only three hours are kept apart
		t.Errorf("got %v requests and %d details, %v; %d Envoys wait", requests, detailed, err, len(c.readings))
	}
}
