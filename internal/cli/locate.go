package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

func locateCommand(r resource[*shinglev1.Domain]) *cobra.Command {
	r.unqualified = false // where a name is held does not depend on whose it is
	return r.command(r.describe("locate", "Show the shards that hold a name"), func(ctx context.Context, name string) error {
		location, err := shinglev1.NewClusterServiceClient(r.client).LocateHostname(ctx, &shinglev1.LocateHostnameRequest{Hostname: short(name)})
		if err != nil {
			return err
		}
		if r.output == formatJSON {
			return printJSON(r.env.Stdout, location)
		}
		return printLocation(r.env.Stdout, location)
	})
}

func printLocation(w io.Writer, location *shinglev1.LocateHostnameResponse) error {
	fmt.Fprintf(w, "%s is in partition %d\n\n", printable(location.GetHostname()), location.GetPartition())
	t := newTable(w)
	t.add("SHARD", "ZONE", "ADDRESS", "STATE", "REACHABLE", "ASSIGNED", "LOADED", "STALE")
	for _, h := range location.GetHolders() {
		s := h.GetShard()
		t.add(append(shardCells(s), yesNo(h.GetAssigned()), reported(s, yesNo(h.GetLoaded())), reported(s, yesNo(s.GetStale())))...)
	}
	return t.flush()
}
