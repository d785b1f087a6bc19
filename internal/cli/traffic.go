package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

const (
	formatCSV = "csv"
	// maxRanked is as many as the API gives at once.
	maxRanked = 10_000
)

// A usageQuery holds the flags of `shingle usage`.
type usageQuery struct {
	req            shinglev1.GetUsageRequest
	month          string
	from, to       time.Time
	step, grouping string
	top            int
}

func usageCommand(c *client) *cobra.Command {
	q := new(usageQuery)
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Show requests, bytes and failures, of this month unless told otherwise",
		Example: `  shingle usage --tenant acme
  shingle usage --month 2026-11 --by tenant -o csv
  shingle usage --domain shop.example.com --from 2h --step minute`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := cmd.Flags()
	addTenant(c, cmd, &q.req.Parent, "only this `tenant`'s")
	flags.Var(textFlag(&q.req.TenantUid), "tenant-uid", "beside --tenant, the `uid` of one that had that id before")
	flags.Var(textFlag(&q.req.Hostname), "domain", "only those of the domain with this `hostname`")
	flags.Var(textFlag(&q.month), "month", "a `month` in UTC, such as 2026-11, or last")
	const times = "a date in UTC, a time such as 2026-11-01T00:00:00+01:00, or how long ago, such as 2h or 7d"
	flags.Var(parsedFlag[time.Time]{&q.from, parseMoment}, "from", "the period's `start`: "+times)
	flags.Var(parsedFlag[time.Time]{&q.to, parseMoment}, "to", "its `end`, which is not part of it")
	addChoice(cmd, flags, &q.step, "step", "", "give a series, with a row for each `step`", "minute", "hour", "day")
	addChoice(cmd, flags, &q.grouping, "by", "", "give a ranking, with a row for each `subject`", "tenant", "domain")
	flags.Var(textFlag(&q.req.OrderBy), "sort", "the `figure` to rank by, such as bytes_out or status_5xx (default requests)")
	flags.Var(countFlag(&q.top), "top", "the `number` to rank (default all)")
	addChoice(cmd, flags, &c.output, "output", "o", "the output's `format`", formatTable, formatJSON, formatCSV)
	cmd.MarkFlagsMutuallyExclusive("month", "from")
	cmd.MarkFlagsMutuallyExclusive("month", "to")
	cmd.MarkFlagsMutuallyExclusive("step", "by")
	cmd.RunE = c.run(func(ctx context.Context, _ string) error {
		if err := q.complete(); err != nil {
			return misuse(cmd, err)
		}
		usage, err := q.fetch(ctx, c)
		if err != nil {
			return err
		}
		return c.printUsage(&q.req, usage)
	})
	group := c.withFlags(&cobra.Command{})
	flags.AddFlagSet(group.PersistentFlags()) // all but its --output
	return cmd
}

// parseMoment takes no time of day without a zone, as that could be UTC or this machine's.
func parseMoment(text string) (time.Time, error) {
	for _, layout := range []string{time.DateOnly, time.RFC3339, "2006-01-02T15:04Z07:00"} {
		if t, err := time.Parse(layout, strings.ToUpper(strings.Replace(strings.TrimSpace(text), " ", "T", 1))); err == nil {
			return t, nil
		}
	}
	if ago, err := parseDuration(text); err == nil {
		return time.Now().Add(-ago), nil
	}
	return time.Time{}, errors.New("give a date such as 2026-11-01, a time with its zone such as 2026-11-01T09:00Z, or how long ago, such as 2h or 7d")
}

// complete fills in the request from the other flags.
func (q *usageQuery) complete() error {
	if q.month != "" {
		now := time.Now().UTC()
		start, err := time.Date(now.Year(), now.Month()-1, 1, 0, 0, 0, 0, time.UTC), error(nil)
		if q.month != "last" {
			start, err = time.Parse("2006-1", q.month)
		}
		if err != nil {
			return fmt.Errorf("--month %q: give one such as 2026-11, or last", q.month)
		}
		q.from, q.to = start, start.AddDate(0, 1, 0)
	}
	switch {
	case q.grouping == "" && (q.top != 0 || q.req.GetOrderBy() != ""):
		return errors.New("--top and --sort are for a ranking; give --by tenant or --by domain")
	case q.from.IsZero() && !q.to.IsZero():
		return errors.New("--to needs --from")
	case q.from.IsZero() && q.step == "minute": // a month of those is not kept
		q.from = time.Now().Add(-time.Hour)
	}
	if !q.from.IsZero() {
		q.req.StartTime = timestamppb.New(q.from)
	}
	if !q.to.IsZero() {
		q.req.EndTime = timestamppb.New(q.to)
	}
	q.req.Parent = cmp.Or(q.req.GetParent(), anyTenant)
	q.req.Step = shinglev1.GetUsageRequest_Step(shinglev1.GetUsageRequest_Step_value[strings.ToUpper(q.step)])
	q.req.GroupBy = shinglev1.GetUsageRequest_Grouping(shinglev1.GetUsageRequest_Grouping_value[strings.ToUpper(q.grouping)])
	return nil
}

// fetch returns the first page with the ranking of all.
func (q *usageQuery) fetch(ctx context.Context, c *client) (usage *shinglev1.Usage, err error) {
	for {
		q.req.PageSize = maxRanked
		if q.top != 0 {
			q.req.PageSize = int32(min(maxRanked, q.top-len(usage.GetTop())))
		}
		page, err := shinglev1.NewUsageServiceClient(c).GetUsage(ctx, &q.req)
		if err != nil {
			return nil, err
		}
		if usage == nil {
			usage = page
		} else {
			usage.Top = append(usage.Top, page.GetTop()...)
		}
		q.req.StartTime, q.req.EndTime = usage.GetStartTime(), usage.GetEndTime()
		if q.req.PageToken, usage.NextPageToken = page.GetNextPageToken(), ""; q.req.GetPageToken() == "" || len(usage.GetTop()) == q.top {
			return usage, nil
		}
	}
}
