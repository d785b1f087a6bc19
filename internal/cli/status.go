package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// statusCommand is for a resource whose messages have a change token.
func (r resource[M]) statusCommand() *cobra.Command {
	return r.command(r.describe("status", "Show whether a "+r.noun+"'s latest write is in effect"), func(ctx context.Context, name string) error {
		m, err := r.get(ctx, name)
		if err != nil {
			return err
		}
		status, err := shinglev1.NewChangeServiceClient(r).GetChangeStatus(ctx, &shinglev1.GetChangeStatusRequest{ChangeToken: changeToken(m)})
		if err != nil {
			return err
		}
		m, err = r.get(ctx, m.GetName())
		if err != nil { // for the verdicts that the wait has stored
			return err
		}
		if r.output == formatJSON {
			return r.printStatusJSON(m, status)
		}
		title := r.columns[0]
		details := append([]detail{
			fact(title.title, title.value(m)),
			fact("Latest write", word(status.GetState())),
			lagging("Lagging routers", status.GetLaggingRouters(), status.GetLaggingRouterCount()),
			lagging("Lagging Envoys", status.GetLaggingEnvoys(), status.GetLaggingEnvoyCount()),
		}, r.standing(m)...)
		// The wait and the store may tell of the same rejection.
		live := rejectionDetails(status.GetRejection())
		if !slices.ContainsFunc(live, func(d detail) bool { return !slices.ContainsFunc(details, d.equal) }) {
			live = nil
		}
		return printFacts(r.env.Stdout, append(details, live...))
	})
}

func (d detail) equal(other detail) bool {
	return d.title == other.title && slices.Equal(d.lines, other.lines)
}

func (r resource[M]) printStatusJSON(m, status proto.Message) error {
	change, err := marshalJSON(status, indent)
	if err != nil {
		return err
	}
	stored, err := marshalJSON(m, indent)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(r.env.Stdout, "{\n%[1]s\"change\": %[2]s,\n%[1]s%[3]q: %[4]s\n}\n", indent, change, r.noun, stored)
	return err
}

func lagging(title string, first []string, count int32) detail {
	d := fact(title, first...)
	if more := int(count) - len(d.lines); more > 0 {
		d.lines = append(d.lines, fmt.Sprintf("and %d more", more))
	}
	return d
}

func rejectionDetails(r *shinglev1.Rejection) []detail {
	if r == nil {
		return nil
	}
	what := short(r.GetResource())
	if n := r.GetSiteVersion(); n != 0 {
		what = fmt.Sprintf("version %d of %s", n, what)
	}
	return []detail{
		fact("Rejected", what),
		fact("Rejected at", timestamp(r.GetRejectTime())),
		fact("Rejected by", r.GetEnvoy()),
		fact("Rejected for", reasonOf(r)),
	}
}

func reasonOf(r *shinglev1.Rejection) string {
	if r != nil && r.GetReason() == "" {
		return "a reason that the operator can see"
	}
	return r.GetReason()
}
