package main

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/shingle-proxy/shingle/internal/util/timeutil"
	"github.com/shingle-proxy/shingle/store"
)

func retentionFlags(flags *pflag.FlagSet, r *store.Retention) {
	const same = "; give every shard the same"
	*r = store.DefaultRetention
	flags.Var(keepFlag(&r.DeletedFor), "keep-deleted", "how long a deleted domain can be restored; 0 keeps none"+same)
	flags.Var(&value{kind: "number", text: fmt.Sprint(r.DeletedPerTenant), parse: func(text string) error {
		n, err := strconv.ParseInt(text, 10, 32)
		r.DeletedPerTenant = int32(n)
		if err != nil || n < 1 || n > 100_000 {
			return errors.New("want a number from 1 to 100000")
		}
		return nil
	}}, "keep-deleted-limit", "how many deleted domains a tenant keeps, of its own deletions and again of the platform's, unless it had more domains"+same)
	flags.Var(&value{kind: "size", text: fmt.Sprintf("%dMiB", r.EventBytes>>20), parse: func(text string) error {
		size := parseSize(text)
		r.EventBytes = int64(size)
		if size < 1<<20 || size > 1<<40 {
			return errors.New("want a size from 1MiB to 1TiB, such as 256MiB")
		}
		return nil
	}}, "event-storage", "how much of etcd events may take, after which those older than --keep-events go"+same)
	flags.Var(keepFlag(&r.EventsFor), "keep-events", "the least time for which an event is kept, however many there are"+same)
}

// keepFlag is how long something is kept. Like the client's flags, it takes days.
func keepFlag(d *time.Duration) pflag.Value {
	return &value{kind: "duration", text: fmt.Sprintf("%.0fh", d.Hours()), parse: func(text string) error {
		parsed, ok := timeutil.ParseDuration(text)
		if !ok || parsed < 0 {
			return errors.New("want a duration such as 72h or 30d, or 0")
		}
		*d = parsed
		return nil
	}}
}
