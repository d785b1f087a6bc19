package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/sitefile"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

const asTenantUsage = "the tenant's own policy, in place of the platform's; a tenant's token always means its own"

func policyCommand(c *client) *cobra.Command {
	return c.group("policy", "Manage access rules, rate limits, maintenance and error pages", putPolicyCommand(c), getPolicyCommand(c), deletePolicyCommand(c))
}

func putPolicyCommand(c *client) *cobra.Command {
	cmd := &cobra.Command{
		Use: "put", Short: "Replace the policy of a domain, a site, a tenant or the deployment", SuggestFor: []string{"set", "create", "add", "update"},
		Example: "  shingle policy put --domain shop.example.com -f policy.yaml --wait\n  shingle policy put --deployment -f policy.yaml --page error=error.html",
	}
	var (
		file  string
		pages []string
	)
	cmd.Flags().VarP(textFlag(&file), "file", "f", "read the policy from this YAML or JSON `file`, or - for standard input")
	cmd.Flags().StringArrayVar(&pages, "page", nil, "add the page in an HTML file, as `KEY=FILE`; may be repeated")
	return setPolicyCommand(c, cmd, "set", func(ctx context.Context) (*shinglev1.Policy, error) {
		if file == "" {
			return nil, misuse(cmd, errors.New("give the whole policy with -f FILE"))
		}
		p, err := parseFile(ctx, c, file, sitefile.ParsePolicy)
		if err != nil {
			return nil, err
		}
		return p, c.addPages(ctx, p, pages)
	})
}

func (c *client) addPages(ctx context.Context, p *shinglev1.Policy, flags []string) (err error) {
	for _, flag := range flags {
		key, path, ok := strings.Cut(strings.ToValidUTF8(flag, "\uFFFD"), "=")
		switch {
		case !ok:
			return usagef("--page: give it as KEY=FILE, such as 503=down.html")
		case p.GetPages()[key] != "":
			return usagef("--page: the policy has a page for %q already; keep one", key)
		case p.GetPages() == nil:
			p.Pages = make(map[string]string)
		}
		if p.Pages[key], err = parseFile(ctx, c, path, textutil.Decode); err != nil {
			return err
		}
	}
	return nil
}

func deletePolicyCommand(c *client) *cobra.Command {
	cmd := &cobra.Command{
		Use: "delete", Short: "Remove the policy of a domain, a site, a tenant or the deployment",
		Example: "  shingle policy delete --domain shop.example.com --wait",
	}
	return setPolicyCommand(c, cmd, "removed", func(context.Context) (*shinglev1.Policy, error) { return nil, nil })
}

// setPolicyCommand has cmd write the policy that read returns.
func setPolicyCommand(c *client, cmd *cobra.Command, done string, read func(context.Context) (*shinglev1.Policy, error)) *cobra.Command {
	t, w, req := addTarget(c, cmd, true), newWrite(cmd, withEtag, withWait), new(shinglev1.SetPolicyRequest)
	cmd.Flags().BoolVar(&req.AsTenant, "as-tenant", false, asTenantUsage)
	cmd.RunE = c.run(func(ctx context.Context, _ string) (err error) {
		if req.Resource, err = t.name(); err != nil {
			return err
		}
		if req.Policy, err = read(ctx); err != nil {
			return err
		}
		req.Etag, req.ValidateOnly = w.etag, w.dryRun
		set, err := shinglev1.NewRulesServiceClient(c).SetPolicy(ctx, req)
		if err != nil {
			return err
		}
		if req.GetPolicy() == nil && set.GetPlatformPolicy() != nil {
			c.notef("note: the platform's policy still applies")
		} else if req.GetPolicy() == nil && set.GetTenantPolicy() != nil {
			c.notef("note: the tenant's own policy still applies; --as-tenant removes that")
		}
		return c.finishRules(ctx, w, set, fmt.Sprintf("%s the policy of %s", done, describeTarget(set.GetResource())))
	})
	return cmd
}

func getPolicyCommand(c *client) *cobra.Command {
	cmd := &cobra.Command{
		Use: "get", Short: "Show the policies of a domain, a site, a tenant or the deployment",
		Example: "  shingle policy get --domain shop.example.com\n  shingle policy get --tenant acme -o yaml > policy.yaml",
	}
	t, asTenant := addTarget(c, cmd, true), cmd.Flags().Bool("as-tenant", false, "with -o yaml, "+asTenantUsage)
	addChoice(cmd, cmd.Flags(), &c.output, "output", "o", "the output's `format`", formatTable, formatJSON, formatYAML)
	cmd.RunE = c.run(func(ctx context.Context, _ string) error {
		name, err := t.name()
		if err != nil {
			return err
		}
		m, err := shinglev1.NewRulesServiceClient(c).GetPolicies(ctx, &shinglev1.GetPoliciesRequest{Resource: name})
		switch {
		case err != nil:
			return err
		case c.output == formatJSON:
			return printJSON(c.env.Stdout, m)
		case c.output == formatYAML:
			return c.printPolicyFile(ctx, m, *asTenant)
		}
		platform, platformErr := policyFact("Platform's", m.GetPlatformPolicy())
		tenant, tenantErr := policyFact("Tenant's", m.GetTenantPolicy())
		return cmp.Or(platformErr, tenantErr, printFacts(c.env.Stdout, []detail{fact("Policies of", describeTarget(m.GetResource())), platform, tenant, fact("Etag", m.GetEtag())}))
	})
	return cmd
}

// printPolicyFile prints the policy that `policy put` would replace.
func (c *client) printPolicyFile(ctx context.Context, m *shinglev1.Policies, asTenant bool) error {
	self, err := shinglev1.NewTokenServiceClient(c).GetToken(ctx, &shinglev1.GetTokenRequest{Name: "tokens/self"})
	if err != nil {
		return err
	}
	p := m.GetPlatformPolicy()
	if asTenant || self.GetTenant() != "" {
		p = m.GetTenantPolicy()
	}
	file, err := sitefile.Format(p)
	if err == nil {
		_, err = c.env.Stdout.Write(file)
	}
	return err
}

// policyFact outlines a policy. Only its file has its pages, and all of a long list.
func policyFact(title string, p *shinglev1.Policy) (detail, error) {
	if p == nil {
		return fact(title, "none"), nil
	}
	const shown = 10
	p = proto.CloneOf(p)
	for key, html := range p.GetPages() {
		p.Pages[key] = fmt.Sprintf("HTML of %d bytes", len(html))
	}
	for _, list := range []*[]string{&p.AllowIps, &p.DenyIps, &p.MaintenanceExcept} {
		if more := len(*list) - shown; more > 0 {
			*list = append((*list)[:shown], fmt.Sprintf("and %d more", more))
		}
	}
	file, err := sitefile.Format(p)
	return fact(title, strings.Split(strings.TrimSpace(string(file)), "\n")...), err
}
