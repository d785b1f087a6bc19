package doctor

import (
	"fmt"
	"strings"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

const (
	// The parts of its quota at which etcd is a warning, and a failure.
	nearQuota, atQuota = 0.8, 0.95
	// usualQuota is etcd's default.
	usualQuota = 2 << 30
	// Compaction is behind if etcd has kept longBacklog revisions for longer than backlogAge.
	longBacklog, backlogAge = 10_000, 24 * time.Hour
	// minWaste is the least that is worth defragmenting for.
	minWaste = 128 << 20

	makeRoom = "Stop any import. Compact and defragment etcd, or raise its --quota-backend-bytes (in standalone, --etcd-quota)."
)

func mebibytes(n int64) string { return fmt.Sprintf("%d MiB", (n+1<<20-1)>>20) }

func (e *exam) etcd() (sound string) {
	// A member that has an alarm, or no leader, may tell of that and answer nothing else.
	if e.StoreErr != nil && len(e.Space.Faults) == 0 {
		e.add(failure, shinglev1.Finding_ETCD_UNREACHABLE, e.StoreErr.Error(),
			"Leave the shards running, as they serve from their copies. Run `etcdctl endpoint status --cluster`, and bring back a majority of the members.")
		return ""
	}
	s := e.Space
	if s.Denied {
		e.add(warning, shinglev1.Finding_ETCD_STATUS_DENIED, "etcd will not tell Shingle's user its size or its alarms, so nothing warns before it is full",
			"This release of etcd tells only the role root. Run `etcdctl user grant-role USER root`, or upgrade etcd.")
	}
	if s.Full {
		e.add(failure, shinglev1.Finding_ETCD_ALARM, "etcd is out of space, and refuses writes", makeRoom+" Then run `etcdctl alarm disarm`; standalone does that itself.")
	}
	if len(s.Faults) > 0 {
		e.add(failure, shinglev1.Finding_ETCD_ALARM, "etcd reports "+strings.Join(s.Faults, "; "),
			"Run `etcdctl alarm list` and `etcdctl endpoint status --cluster`, and replace the member that is at fault.")
	}

	size := "etcd takes " + mebibytes(s.Size)
	switch full := float64(s.Size); {
	case s.Quota > 0:
		size += " of its quota of " + mebibytes(s.Quota)
		if full > nearQuota*float64(s.Quota) {
			e.add(failureIf(full > atQuota*float64(s.Quota)), shinglev1.Finding_ETCD_NEAR_QUOTA, size, makeRoom)
		}
	case s.Quota == 0 && full > nearQuota*usualQuota:
		e.add(warning, shinglev1.Finding_NOT_CHECKED, size+", and before 3.6 does not tell its quota",
			"Compare that with its --quota-backend-bytes, which is 2 GiB unless it is set.")
	}
	history := textutil.Count(e.Backlog.Revisions, "revision") + " of history"
	if since := e.Backlog.Since; !since.IsZero() && e.Now.Sub(since) > backlogAge {
		e.add(warning, shinglev1.Finding_ETCD_NOT_COMPACTED, fmt.Sprintf("etcd keeps %s, from before %s", history, date(since)),
			"Start etcd with --auto-compaction-retention=1h.")
	}
	if s.Size-s.InUse > max(s.InUse, minWaste) {
		e.add(warning, shinglev1.Finding_ETCD_FRAGMENTED, fmt.Sprintf("etcd uses only %s of the %s that it takes", mebibytes(s.InUse), mebibytes(s.Size)),
			"Run `etcdctl defrag` on one member at a time.")
	}
	return size + ", with " + history
}
