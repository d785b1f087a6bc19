package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
)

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
	// searchExample is set if a list can be searched, and is counted.
	searchExample string
	// owned is set if the resource lies beneath a tenant, and unqualified if its
	// short name does not say which.
	owned, unqualified bool

	// fullName expands what was typed. It gets the value of --tenant, if any.
	fullName func(text, tenant string) (string, error)
	get      func(ctx context.Context, name string) (M, error)
	list     func(ctx context.Context, q query) ([]M, listReply, error)
	delete   func(ctx context.Context, name string, w *write) (M, error)

	// columns are what a list shows, and details what get shows below them.
	columns []column[M]
	details func(M) []detail
	// standing is what the status command shows of what is stored.
	standing func(M) []detail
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
