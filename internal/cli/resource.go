package cli

import (
	"cmp"
	"context"
	"fmt"
	"iter"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
)

// maxPageSize is the most that the API returns at once.
const maxPageSize = 1000

// A message is a tenant, a site, a domain or a token.
type message interface {
	proto.Message
	GetName() string
}

// A resource is what the commands need to know of one kind of message.
type resource[M message] struct {
	*client
	noun string
	// placeholder and example stand for a name in help.
	placeholder, example string
	filterExample        string
	// owned is set if the resource lies beneath a tenant, and unqualified if its
	// short name does not say which.
	owned, unqualified bool

	// fullName expands what was typed. It gets the value of --tenant, if any.
	fullName func(text, tenant string) (string, error)
	get      func(ctx context.Context, name string) (M, error)
	list     func(ctx context.Context, q query) (page []M, next string, err error)
	delete   func(ctx context.Context, name string, w *write) (M, error)

	// columns are what a list shows, and details what get shows below them.
	columns []column[M]
	details func(M) []detail
	// standing is what the status command shows of what is stored.
	standing func(M) []detail
}

// A query asks for one page of a list.
type query struct {
	parent, filter, pageToken string
	pageSize                  int32
}

// command completes cmd as a command that acts on one named resource. It gives
// do the full name.
func (r resource[M]) command(cmd *cobra.Command, do action) *cobra.Command {
	var tenant string
	if r.unqualified {
		addTenant(r.client, cmd, &tenant, "the `tenant` whose "+r.noun+" is meant, where several have one of that name")
	}
	cmd.Args = oneArgument
	cmd.ValidArgsFunction = r.completeArgument
	cmd.RunE = r.run(func(ctx context.Context, arg string) error {
		name, err := r.fullName(arg, tenant)
		if err != nil {
			return err
		}
		return do(ctx, name)
	})
	return cmd
}

// describe returns a command that has only its help.
func (r resource[M]) describe(verb, short string) *cobra.Command {
	return &cobra.Command{
		Use:     verb + " " + r.placeholder,
		Short:   short,
		Example: fmt.Sprintf("  shingle %s %s %s", r.noun, verb, r.example),
	}
}

// getCommand returns a get command that prints with show.
func (r resource[M]) getCommand(show func(M) error) *cobra.Command {
	return r.command(r.describe("get", "Show a "+r.noun), func(ctx context.Context, name string) error {
		m, err := r.get(ctx, name)
		if err != nil {
			return err
		}
		return show(m)
	})
}

// listCommand returns a list command. Each of more adds a flag, which may change what is listed.
func (r resource[M]) listCommand(more ...func(*cobra.Command, *resource[M])) *cobra.Command {
	var (
		q     query
		limit int
	)
	cmd := &cobra.Command{
		Use:               "list",
		Short:             "List " + r.noun + "s",
		Example:           fmt.Sprintf("  shingle %s list --filter '%s'", r.noun, r.filterExample),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: r.run(func(ctx context.Context, _ string) error {
			return r.printList(r.all(ctx, q, limit))
		}),
	}
	cmd.Flags().StringVar(&q.filter, "filter", "", "list only what matches this AIP-160 `expression`")
	cmd.Flags().Var(countFlag(&limit), "limit", "list no more than this `number`")
	if r.owned {
		addTenant(r.client, cmd, &q.parent, "list only this `tenant`'s "+r.noun+"s")
	}
	for _, add := range more {
		add(cmd, &r)
	}
	return cmd
}

// all yields what q asks for, holding one page at a time. It stops after limit,
// unless that is zero, and after an error.
func (r resource[M]) all(ctx context.Context, q query, limit int) iter.Seq2[M, error] {
	return func(yield func(M, error) bool) {
		q.parent = cmp.Or(q.parent, anyTenant)
		q.pageSize = int32(min(cmp.Or(limit, maxPageSize), maxPageSize))
		for n := 0; ; {
			page, next, err := r.list(ctx, q)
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
			q.pageToken = next
			if next == "" {
				return
			}
		}
	}
}

// deleteCommand returns a command named verb, which takes the flags of a write
// and those of more.
func (r resource[M]) deleteCommand(verb, short string, more ...writeFlag) *cobra.Command {
	cmd := r.describe(verb, short)
	w := newWrite(cmd, append(more, withIgnoreMissing)...)
	return r.command(cmd, func(ctx context.Context, name string) error {
		m, err := r.delete(ctx, name, w)
		for hasReason(err, "DELETE_UNFINISHED") {
			r.notef("note: there is more to delete; going on")
			m, err = r.delete(ctx, name, w)
		}
		if err != nil {
			return err
		}
		waitErr := r.await(ctx, w, m)
		r.noteOpenRequests(w)
		return cmp.Or(r.printDeleted(w, verb+"d", name, m), waitErr)
	})
}
