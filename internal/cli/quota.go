package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model/quota"
)

// addQuota adds --quota, which fills in that of t. It returns where it puts the paths, for
// an update mask, of the limits that are named.
func addQuota(cmd *cobra.Command, t *shinglev1.Tenant) *[]string {
	var paths []string
	limits := new(shinglev1.Quota)
	cmd.Flags().Func("quota", "set limits, as `LIMIT=N`, LIMIT=unlimited or LIMIT=default, with commas between: "+
		"domains, sites, routes, origins, rule-bytes, writes-per-minute, calls-per-minute, write-bytes-per-minute, event-bytes-per-day", func(text string) error {
		named, err := quota.Parse(text, limits)
		for _, l := range named {
			paths = append(paths, "quota."+l.Field())
		}
		t.Quota = limits
		return err
	})
	return &paths
}

func describeQuota(t *shinglev1.Tenant) detail {
	used := map[string]int32{"domains": t.GetDomainCount(), "sites": t.GetSiteCount(), "routes": t.GetRouteCount(), "origins": t.GetOriginCount(), "rule_bytes": t.GetRuleBytes()}
	d := fact("Quota")
	for _, l := range quota.Limits() {
		limit, _ := l.In(t.GetEffectiveQuota())
		text := l.Format(limit)
		if n, counted := used[l.Field()]; counted {
			text = fmt.Sprintf("%d of %s", n, text)
		}
		if _, own := l.In(t.GetQuota()); !own {
			text += " (default)"
		}
		d.lines = append(d.lines, l.String()+": "+text)
	}
	return d
}
