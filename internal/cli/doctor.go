package cli

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

func doctorCommand(c *client) *cobra.Command {
	return c.withFlags(&cobra.Command{
		Use:               "doctor",
		Short:             "Check etcd, shards, keys, certificates and versions, and say what to do",
		Example:           "  shingle doctor",
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: c.run(func(ctx context.Context, _ string) error {
			checkup, err := shinglev1.NewClusterServiceClient(c).CheckCluster(ctx, new(shinglev1.CheckClusterRequest))
			switch {
			case err != nil:
				return err
			case c.output == formatJSON:
				err = printJSON(c.env.Stdout, checkup)
			default:
				err = printCheckup(c.env.Stdout, checkup)
			}
			if err == nil && checkup.GetLevel() == shinglev1.Finding_FAILURE {
				return exitError{errors.New("the deployment has a failure"), exitUnsound}
			}
			return err
		}),
	})
}

func printCheckup(w io.Writer, checkup *shinglev1.Checkup) error {
	t := newTable(w)
	for _, f := range checkup.GetFindings() {
		if f.GetLevel() == shinglev1.Finding_OK {
			t.add(word(f.GetLevel()), word(f.GetTopic()), f.GetSeen())
			continue
		}
		t.add(f.GetLevel().String(), word(f.GetTopic()), f.GetSeen()+" ["+f.GetCode().String()+"]")
		t.add("", "", f.GetAdvice())
	}
	return t.flush()
}
