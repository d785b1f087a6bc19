package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

func clusterCommand(c *client) *cobra.Command {
	cmd := c.withFlags(&cobra.Command{
		Use:               "cluster",
		Short:             "Show the shards, routers and Envoys",
		Example:           "  shingle cluster",
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: c.run(func(ctx context.Context, _ string) error {
			cluster, err := shinglev1.NewClusterServiceClient(c).GetCluster(ctx, new(shinglev1.GetClusterRequest))
			if err != nil {
				return err
			}
			if c.output == formatJSON {
				return printJSON(c.env.Stdout, cluster)
			}
			return printCluster(c.env.Stdout, cluster)
		}),
	})
	cmd.AddCommand(dismissCommand(c))
	return cmd
}

func dismissCommand(c *client) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "dismiss ID",
		Short:             "Stop waiting for a missing Envoy, or for a missing router and its Envoys",
		Example:           "  shingle cluster dismiss edge-1",
		Args:              oneArgument,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	w := newWrite(cmd)
	cmd.RunE = c.run(func(ctx context.Context, id string) error {
		reply, err := shinglev1.NewClusterServiceClient(c).DismissMissing(ctx, &shinglev1.DismissMissingRequest{Id: id, ValidateOnly: w.dryRun})
		if err != nil {
			return err
		}
		if c.output == formatJSON {
			return printJSON(c.env.Stdout, reply)
		}
		title := "DISMISSED"
		if w.dryRun {
			title = "WOULD DISMISS"
		}
		t := newTable(c.env.Stdout)
		t.add(title, "KIND", "ROUTER", "LAST SEEN")
		for _, m := range reply.GetDismissed() {
			t.add(missingCells(m)...)
		}
		return t.flush()
	})
	return cmd
}

func missingCells(m *shinglev1.MissingProcess) []string {
	return []string{m.GetId(), word(m.GetKind()), cmp.Or(m.GetRouter(), "-"), timestamp(m.GetLastSeenTime())}
}

func printCluster(w io.Writer, cluster *shinglev1.Cluster) error {
	shards, routers, envoys := newTable(w), newTable(w), newTable(w)
	shards.add("SHARD", "ZONE", "ADDRESS", "STATE", "REACHABLE", "ASSIGNED", "LOADED", "STALE", "LAG", "UNREADABLE")
	for _, s := range cluster.GetShards() {
		shards.add(append(shardCells(s), fmt.Sprint(s.GetAssignedPartitionCount()), reported(s, s.GetLoadedPartitionCount()),
			reported(s, yesNo(s.GetStale())), reported(s, s.GetLagRevisions()), reported(s, s.GetUnreadableRecordCount()))...)
	}
	routers.add("ROUTER", "RELAY", "STALE", "SUBSCRIPTIONS", "ENVOYS", "VERSION")
	envoys.add("ENVOY", "ROUTER", "HOSTNAMES", "MEMORY", "VERSION")
	for _, r := range cluster.GetRouters() {
		routers.add(r.GetId(), yesNo(r.GetRelay()), yesNo(r.GetStale()), fmt.Sprint(r.GetSubscriptionCount()), fmt.Sprint(len(r.GetEnvoys())),
			cmp.Or(r.GetVersion(), "-"))
		for _, e := range r.GetEnvoys() {
			envoys.add(cmp.Or(e.GetId(), "-"), r.GetId(), fmt.Sprint(e.GetHostnameCount()),
				fmt.Sprintf("%d of %d MiB", e.GetSpentBytes()>>20, e.GetBudgetBytes()>>20), cmp.Or(e.GetVersion(), "-"))
		}
	}
	tables := []*table{shards, routers, envoys}
	if len(cluster.GetMissing()) > 0 {
		missing := newTable(w)
		missing.add("MISSING", "KIND", "ROUTER", "LAST SEEN", "HOLDS UP WAITS UNTIL")
		for _, m := range cluster.GetMissing() {
			missing.add(append(missingCells(m), timestamp(m.GetForgetTime()))...)
		}
		tables = append(tables, missing)
	}
	for _, t := range tables {
		if err := t.flush(); err != nil {
			return err
		}
		fmt.Fprintln(w)
	}
	_, err := fmt.Fprintln(w, coverage(cluster))
	return err
}

// shardCells returns the first columns of any table of shards.
func shardCells(s *shinglev1.Shard) []string {
	return []string{s.GetId(), cmp.Or(s.GetZone(), "-"), cmp.Or(s.GetAddress(), "-"), cmp.Or(word(s.GetState()), "-"), yesNo(s.GetReachable())}
}

// reported returns the cell for something that only the shard itself can tell.
func reported(s *shinglev1.Shard, value any) string {
	if !s.GetReachable() {
		return "-"
	}
	return fmt.Sprint(value)
}

// coverage says how many partitions are short of holders.
func coverage(cluster *shinglev1.Cluster) string {
	var lacks []string
	if n := cluster.GetSingleHolderPartitionCount(); n > 0 {
		lacks = append(lacks, fmt.Sprintf("%d with only one holder", n))
	}
	if n := cluster.GetUnheldPartitionCount(); n > 0 {
		lacks = append(lacks, fmt.Sprintf("%d with no holder, whose names cannot be loaded", n))
	}
	return fmt.Sprintf("%d partitions: %s", cluster.GetPartitionCount(), cmp.Or(strings.Join(lacks, "; "), "none short of holders"))
}
