package ledger

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/traffic"
)

// failingStreak is how many failures show that an origin is down, and not that one request was unlucky.
// It is up again after recoveryStreak responses.
const failingStreak, recoveryStreak = 3, 9

// noteOrigins adds to the streak of each origin that has failed at least half of a batch's requests, and counts the
// responses of each that has answered nine in ten. In between it stays as it is, so a fault does not come and go.
func noteOrigins(ctx context.Context, tx *sql.Tx, outcomes map[traffic.Origin]*traffic.Outcomes, now time.Time) error {
	var o traffic.Origin
	suspect := make(map[traffic.Origin]bool)
	if err := each(ctx, tx, "SELECT site, origin FROM shingle_origins WHERE streak > 0", nil, []any{&o.Site, &o.Cluster}, func() { suspect[o] = true }); err != nil {
		return err
	}
	insert := newInsert(ctx, tx, "shingle_origins AS o (site, origin, streak, answered, cause, failed_at)", fmt.Sprintf(`ON CONFLICT (site, origin) DO UPDATE SET
		streak = CASE WHEN excluded.streak = 0 AND (o.streak < %d OR o.answered + excluded.answered >= %d) THEN 0 ELSE o.streak + excluded.streak END,
		answered = CASE WHEN excluded.streak = 0 THEN o.answered + excluded.answered ELSE 0 END,
		cause = CASE WHEN excluded.streak = 0 THEN o.cause ELSE excluded.cause END,
		failed_at = CASE WHEN excluded.streak = 0 THEN o.failed_at ELSE excluded.failed_at END`, failingStreak, recoveryStreak))
	for _, o := range slices.SortedFunc(maps.Keys(outcomes), func(a, b traffic.Origin) int {
		return cmp.Or(cmp.Compare(a.Site, b.Site), cmp.Compare(a.Cluster, b.Cluster))
	}) {
		switch seen := outcomes[o]; {
		case seen.Failed >= seen.Answered:
			insert.add([]string{o.Site, o.Cluster}, seen.Failed, 0, int64(seen.Cause), now.Unix())
		case suspect[o] && 9*seen.Failed <= seen.Answered:
			insert.add([]string{o.Site, o.Cluster}, 0, seen.Answered, 0, now.Unix())
		}
	}
	return insert.flush()
}

// A Failure is the latest of a site's origins that are failing. It is zero if none is.
type Failure struct {
	Cause traffic.Measure
	Time  time.Time
}

// Suspects returns the sites whose origins have failed since they were last cleared.
func (l *Ledger) Suspects(ctx context.Context) (map[string]Failure, error) {
	var (
		site             string
		streak, failedAt int64
		cause            traffic.Measure
		suspects         = make(map[string]Failure)
	)
	return suspects, l.read(ctx, "SELECT site, streak, cause, failed_at FROM shingle_origins ORDER BY failed_at, origin", nil, []any{&site, &streak, &cause, &failedAt}, func() {
		latest := suspects[site]
		if streak >= failingStreak {
			latest = Failure{cause, time.Unix(failedAt, 0)}
		}
		suspects[site] = latest
	})
}

// Clear forgets those of a site's origins that have recovered, or have not failed since a time.
func (l *Ledger) Clear(ctx context.Context, site string, since time.Time) error {
	_, err := l.exec(ctx, "DELETE FROM shingle_origins WHERE site = $1 AND (streak = 0 OR failed_at < $2)", site, since.Unix())
	return err
}
