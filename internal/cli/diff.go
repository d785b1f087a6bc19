package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/structpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/site/secrets"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
	"github.com/shingle-proxy/shingle/internal/site/sitefile"
)

// A side is one of the two site files that a diff compares.
type side struct{ label, text string }

func diffCommand(r resource[*shinglev1.Site]) *cobra.Command {
	cmd := r.describe("diff", "Show what changed between two versions of a site, or what a file would change")
	cmd.Example += "\n  shingle site diff acme/web --from 3 --to 7\n  shingle site diff acme/web -f site.yaml"
	var (
		from, to int64
		file     string
	)
	cmd.Flags().Var(countFlag(&from), "from", "the earlier `version` (default the one before --to, or with -f the current one)")
	cmd.Flags().Var(countFlag(&to), "to", "the later `version` (default the current one)")
	cmd.Flags().VarP(textFlag(&file), "file", "f", "compare with this YAML or JSON `file`, or - for standard input")

	return r.command(cmd, func(ctx context.Context, name string) error {
		if file != "" && to != 0 {
			return misuse(cmd, errors.New("give either --to or -f"))
		}
		s, err := r.get(ctx, name)
		if err != nil {
			return err
		}
		var after side
		if file != "" {
			from = cmp.Or(from, s.GetVersion())
			after, err = r.fileSide(ctx, name, file)
		} else {
			to = cmp.Or(to, s.GetVersion())
			from = cmp.Or(from, to-1)
			after, err = r.versionSide(ctx, name, to)
		}
		if err != nil {
			return err
		}
		before, err := r.versionSide(ctx, name, from)
		if err != nil {
			return err
		}
		return r.printDiff(before, after)
	})
}

// versionSide returns version n of a site. Before the first there is nothing.
func (c *client) versionSide(ctx context.Context, site string, n int64) (side, error) {
	if n < 1 {
		return side{label: "nothing"}, nil
	}
	v, err := shinglev1.NewSiteServiceClient(c).GetSiteVersion(ctx, &shinglev1.GetSiteVersionRequest{Name: fmt.Sprintf("%s/versions/%d", site, n)})
	if err != nil {
		return side{}, err
	}
	text, err := sitefile.Format(v.GetConfig())
	return side{fmt.Sprintf("%s version %d", short(site), n), string(text)}, err
}

// fileSide returns a site file as the API would store it, so that mere spelling does not
// show as a change. One that the API would refuse stays as it is.
func (c *client) fileSide(ctx context.Context, site, path string) (side, error) {
	config, err := parseFile(ctx, c, path, sitefile.Parse)
	if err != nil {
		return side{}, err
	}
	anywhere := origin.Policy{Allow: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}}
	if secrets.Any(config) { // only the API can tell whether those are the stored ones
		dry, err := shinglev1.NewSiteServiceClient(c).UpdateSite(ctx, &shinglev1.UpdateSiteRequest{
			Site: &shinglev1.Site{Name: site, Config: config}, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"config"}}, ValidateOnly: true,
		})
		if err != nil {
			return side{}, err
		}
		config = dry.GetConfig()
	} else if stored := proto.CloneOf(config); len(siteconfig.Validate(stored, anywhere)) == 0 {
		config = stored
	}
	text, err := sitefile.Format(config)
	return side{printable(fileLabel(path)), string(text)}, err
}

func (c *client) printDiff(before, after side) error {
	diff := printableLines(udiff.Unified(before.label, after.label, before.text, after.text))
	if c.output == formatJSON {
		return printJSON(c.env.Stdout, &structpb.Struct{Fields: map[string]*structpb.Value{"diff": structpb.NewStringValue(diff)}})
	}
	if diff == "" {
		c.notef("%s and %s are the same", before.label, after.label)
	}
	_, err := fmt.Fprint(c.env.Stdout, diff)
	return err
}
