package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// Someone is waiting at the keyboard, so completion offers what it finds quickly.
const (
	completionTimeout = time.Second
	maxCompletions    = 200
)

func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(name, complete); err != nil {
		panic(err) // there is no such flag, or it has a function already
	}
}

func (r resource[M]) completeArgument(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return r.complete(cmd, args, prefix)
}

// complete offers the short names that start with prefix. It has nowhere to
// report an error.
func (r resource[M]) complete(cmd *cobra.Command, _ []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	defer r.close()

	var q query
	if tenant, _, ok := strings.Cut(prefix, "/"); ok {
		q.parent = "tenants/" + tenant
	} else if r.unqualified {
		q.parent = cmd.Flag("tenant").Value.String()
	}
	if r.searchExample != "" {
		q.text = prefix + "*"
	}
	var names []cobra.Completion
	for m, err := range r.all(ctx, q, 0) {
		if err != nil || len(names) == maxCompletions {
			break
		}
		if name := printable(short(m.GetName())); strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
}
