package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// maxPageSize is the most that the API returns at once.
const maxPageSize = 1000

// A query asks for one page of a list.
type query struct {
	parent, text, filter, pageToken string
	pageSize                        int32
}

// and returns q with one more term in its filter. AND binds least tightly, so that takes no brackets.
func (q query) and(term string) query {
	if strings.TrimSpace(q.filter) != "" {
		term = q.filter + " AND " + term
	}
	q.filter = term
	return q
}

// A listReply is what the API answers a query with.
type listReply interface{ GetNextPageToken() string }

// A countedReply is that of a list which can be searched.
type countedReply interface {
	listReply
	GetTotalSize() int32
	GetTotalSizeEstimated() bool
}

// listCommand returns a list command. Each of more adds flags, which may change what is listed.
func (r resource[M]) listCommand(more ...func(*cobra.Command, *resource[M])) *cobra.Command {
	var (
		q     query
		limit int
		count bool
	)
	cmd := &cobra.Command{
		Use:               "list",
		Short:             "List " + r.noun + "s",
		Example:           fmt.Sprintf("  shingle %s list --filter '%s'", r.noun, r.filterExample),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: r.run(func(ctx context.Context, text string) error {
			if q.text = text; count {
				return r.printCount(ctx, q)
			}
			return r.printFound(ctx, q, limit)
		}),
	}
	cmd.Flags().StringVar(&q.filter, "filter", "", "list only what matches this AIP-160 `expression`")
	cmd.Flags().Var(countFlag(&limit), "limit", "list no more than this `number`")
	if r.owned {
		addTenant(r.client, cmd, &q.parent, "list only this `tenant`'s "+r.noun+"s")
	}
	if r.searchExample != "" {
		cmd.Use += " [TEXT]"
		cmd.Short += " in order, or those with TEXT in their names"
		cmd.Long = cmd.Short + ".\n\nTEXT may be in any case. Write TEXT* for the start of a name, and *TEXT for its end."
		cmd.Example = fmt.Sprintf("  shingle %s list %s\n%s", r.noun, r.searchExample, cmd.Example)
		cmd.Args = optionalText
		cmd.Flags().BoolVar(&count, "count", false, "print only how many there are")
		cmd.MarkFlagsMutuallyExclusive("count", "limit")
	}
	for _, add := range more {
		add(cmd, &r)
	}
	return cmd
}

// optionalText refuses blank text, as [textFlag] does, and what was meant for a switch.
func optionalText(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return nil
	case strings.TrimSpace(args[0]) == "":
		return errors.New("the text to search for is empty; give some or leave it out")
	case slices.Contains([]string{"true", "false"}, args[0]) && (cmd.Flags().Changed("count") || cmd.Flags().Changed("deleted")):
		return noArguments(cmd, args)
	}
	return noArguments(cmd, args[1:])
}

// printFound prints a list. Beneath a table that is of a search or is cut short, it notes the total.
func (r resource[M]) printFound(ctx context.Context, q query, limit int) error {
	var (
		last    listReply
		fetched int
	)
	list := r.list
	r.list = func(ctx context.Context, q query) (page []M, _ listReply, err error) {
		page, last, err = list(ctx, q)
		fetched += len(page)
		return page, last, err
	}
	if err := r.printList(r.all(ctx, q, limit)); err != nil {
		return err
	}
	switch reply, counted := last.(countedReply); {
	case !counted || r.output == formatJSON:
	case limit > 0 && (fetched > limit || reply.GetNextPageToken() != ""):
		r.notef("%d of %s", min(fetched, limit), r.describeTotal(reply))
	case q.text != "":
		r.notef("%s", textutil.Count(fetched, r.noun))
	}
	return nil
}

func (r resource[M]) describeTotal(reply countedReply) string {
	total := textutil.Count(reply.GetTotalSize(), r.noun)
	if reply.GetTotalSizeEstimated() {
		return "about " + total
	}
	return total
}

func (r resource[M]) printCount(ctx context.Context, q query) error {
	q.parent, q.pageSize = cmp.Or(q.parent, anyTenant), 1
	_, first, err := r.list(ctx, q)
	if err != nil {
		return err
	}
	reply := first.(countedReply)
	if r.output == formatJSON {
		_, err = fmt.Fprintf(r.env.Stdout, "{\n%s\"total_size\": %d,\n%[1]s\"total_size_estimated\": %[3]t\n}\n", indent, reply.GetTotalSize(), reply.GetTotalSizeEstimated())
		return err
	}
	if reply.GetTotalSizeEstimated() {
		r.notef("note: this is an estimate, as the filter takes long to count")
	}
	_, err = fmt.Fprintln(r.env.Stdout, reply.GetTotalSize())
	return err
}

// all yields what q asks for, holding one page at a time. It stops after limit,
// unless that is zero, and after an error.
func (r resource[M]) all(ctx context.Context, q query, limit int) iter.Seq2[M, error] {
	return func(yield func(M, error) bool) {
		q.parent = cmp.Or(q.parent, anyTenant)
		q.pageSize = int32(min(cmp.Or(limit, maxPageSize), maxPageSize))
		for n := 0; ; {
			page, reply, err := r.list(ctx, q)
			if err != nil {
				var none M
				yield(none, err)
				return
			}
			for _, m := range page {
				n++
				if !yield(m, nil) || n == limit {
					return
				}
			}
			if q.pageToken = reply.GetNextPageToken(); q.pageToken == "" {
				return
			}
		}
	}
}
