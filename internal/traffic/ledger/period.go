package ledger

import (
	"context"
	"database/sql"
	"time"
)

// A Grain is the length of a row's time, in seconds. Days are those of UTC.
type Grain int64

// The grains.
const (
	Minute Grain = 60
	Hour   Grain = 60 * Minute
	Day    Grain = 24 * Hour
)

// grains has them finest first.
var grains = []Grain{Minute, Hour, Day}

func (g Grain) floor(unix int64) int64 { return unix - unix%int64(g) }

// Retention says for how long the rows of each grain are kept. No grain is kept for less than a finer one.
type Retention struct{ Minutes, Hours, Days time.Duration }

// DefaultRetention leaves some days in which to bill a month by local time, and to compare it with the year before.
var DefaultRetention = Retention{Minutes: 24 * time.Hour, Hours: 35 * 24 * time.Hour, Days: 400 * 24 * time.Hour}

// Oldest returns the start of the oldest row of a grain that is kept. Rows go a whole coarser grain at a time.
func (r Retention) Oldest(g Grain, now time.Time) time.Time {
	keep, step := map[Grain]time.Duration{Minute: r.Minutes, Hour: r.Hours, Day: r.Days}[g], Day
	if g == Minute {
		step = Hour
	}
	return time.Unix(step.floor(now.Add(-keep).Unix()), 0)
}

// A Period is from its Start until just before its End. Both are after 1970.
type Period struct{ Start, End time.Time }

// MonthOf returns the month, in UTC, that has a time.
func MonthOf(t time.Time) Period {
	start := time.Date(t.UTC().Year(), t.UTC().Month(), 1, 0, 0, 0, 0, time.UTC)
	return Period{start, start.AddDate(0, 1, 0)}
}

// Round rounds each end of p down to the finest grain that is still kept for it. One from before all that is
// kept moves up to the start of that.
func (r Retention) Round(p Period, now time.Time) Period {
	down := func(t time.Time) time.Time {
		for _, g := range grains {
			if !t.Before(r.Oldest(g, now)) {
				return time.Unix(g.floor(t.Unix()), 0)
			}
		}
		return r.Oldest(Day, now)
	}
	return Period{down(p.Start), down(p.End)}
}

// Widen returns the shortest period of whole steps that has p.
func (p Period) Widen(step Grain) Period {
	return Period{time.Unix(step.floor(p.Start.Unix()), 0), time.Unix(step.floor(p.End.Unix()+int64(step)-1), 0)}
}

// rows returns the starts of the fewest rows, none coarser than a grain, that make up a rounded period.
func (p Period) rows(coarsest Grain) map[Grain][]int64 {
	starts := make(map[Grain][]int64)
	for at := p.Start.Unix(); at < p.End.Unix(); {
		fit := Minute
		for _, g := range grains {
			if g <= coarsest && g.floor(at) == at && at+int64(g) <= p.End.Unix() {
				fit = g
			}
		}
		starts[fit], at = append(starts[fit], at), at+int64(fit)
	}
	return starts
}

const (
	// settling allows for a source that has just started, and for clocks that differ.
	settling = time.Minute
	// sourceMemory is how long a silent source is remembered. An Envoy that came back later would count twice.
	sourceMemory = 35 * 24 * time.Hour
	maxAwaited   = 20
)

// Completeness reports whether the figures of a period will change no more and lack nothing that an
// Envoy could have counted. If it is over and they may, it returns the names of some of the sources at fault.
func (l *Ledger) Completeness(ctx context.Context, p Period, now time.Time) (complete bool, awaited []string, err error) {
	if now.Before(p.End.Add(settling)) {
		return false, nil, nil
	}
	var name string
	err = l.read(ctx, `SELECT DISTINCT name FROM shingle_sources
		WHERE ended = 0 AND given_up = 0 AND heard_at < $2 OR full_at < $2 AND heard_at >= $1 ORDER BY name LIMIT $3`,
		[]any{p.Start.Unix(), p.End.Unix(), maxAwaited}, []any{&name}, func() { awaited = append(awaited, name) })
	return len(awaited) == 0, awaited, err
}

// GiveUp has no period wait for the sources that have been silent since a time, until they are heard again.
func (l *Ledger) GiveUp(ctx context.Context, silentSince time.Time) error {
	_, err := l.exec(ctx, "UPDATE shingle_sources SET given_up = 1 WHERE given_up = 0 AND heard_at < $1", silentSince.Unix())
	return err
}

// Prune deletes what has been kept for long enough. Each transaction takes the rows of one minute, hour or day.
func (l *Ledger) Prune(ctx context.Context, r Retention, now time.Time) error {
	for _, t := range []table{tenants, domains} {
		for _, g := range grains {
			for deleted := int64(1); deleted > 0; {
				var err error
				deleted, err = l.exec(ctx, "DELETE FROM "+t.name+" WHERE grain = $1 AND at < $2 AND at = (SELECT MIN(at) FROM "+t.name+" WHERE grain = $1)",
					int64(g), r.Oldest(g, now).Unix())
				if err != nil {
					return err
				}
			}
		}
	}
	return l.write(ctx, func(tx *sql.Tx) error {
		const forgotten = "FROM shingle_sources WHERE heard_at < $1"
		_, err := tx.ExecContext(ctx, "DELETE FROM shingle_counters WHERE source IN (SELECT id "+forgotten+")", now.Add(-sourceMemory).Unix())
		if err == nil {
			_, err = tx.ExecContext(ctx, "DELETE "+forgotten, now.Add(-sourceMemory).Unix())
		}
		return err
	})
}
