package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

func explainCommand(c *client) *cobra.Command {
	req := new(shinglev1.ExplainUrlRequest)
	var headers []string
	cmd := c.withFlags(&cobra.Command{
		Use:               "explain URL",
		Short:             "Show which domain, site, route, rules, origin and certificate a request would get",
		Example:           "  shingle explain https://shop.example.com/api/cart -X POST -H 'x-beta: 1'",
		Args:              oneArgument,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: c.run(func(ctx context.Context, url string) (err error) {
			req.Url = strings.ToValidUTF8(url, "\uFFFD")
			req.Headers, err = parseHeaders(headers)
			if err != nil {
				return err
			}
			e, err := shinglev1.NewExplainServiceClient(c).ExplainUrl(ctx, req)
			if err != nil {
				return err
			}
			if c.output == formatJSON {
				return printJSON(c.env.Stdout, e)
			}
			return printFacts(c.env.Stdout, explanationDetails(e))
		}),
	})
	cmd.Flags().VarP(textFlag(&req.Method), "method", "X", "the request's `method` (default GET)")
	cmd.Flags().StringArrayVarP(&headers, "header", "H", nil, "a `header` of the request, as 'NAME: VALUE'; may be repeated")
	cmd.Flags().Var(textFlag(&req.ClientIp), "client-ip", "the visitor's `address` (default one that no list has)")
	cmd.Flags().Var(textFlag(&req.Country), "country", "the visitor's country, as a `code` such as DE (default unknown)")
	addTenant(c, cmd, &req.Tenant, "the `tenant` whose pending or deleted domain to tell of")
	return cmd
}

// parseHeaders joins the values of a repeated header, as Envoy does.
func parseHeaders(lines []string) (map[string]string, error) {
	headers := make(map[string]string)
	for _, line := range lines {
		name, value, ok := strings.Cut(strings.ToValidUTF8(line, "\uFFFD"), ":")
		if !ok {
			return nil, usagef("--header: give it as 'NAME: VALUE'")
		}
		name, value = strings.ToLower(name), strings.TrimSpace(value)
		if earlier, repeated := headers[name]; repeated && name == "cookie" {
			value = earlier + "; " + value
		} else if repeated {
			value = earlier + "," + value
		}
		headers[name] = value
	}
	return headers, nil
}

func explanationDetails(e *shinglev1.Explanation) []detail {
	answer := e.GetSummary()
	if e.GetUncertain() {
		answer += ", unless a rule or a raw Envoy field below changes that"
	}
	var details []detail
	if e.GetHttpsRedirect() != "" {
		details = append(details, fact("First", "308, a redirect to "+e.GetHttpsRedirect()))
	}
	details = append(details, fact("Request", e.GetMethod()+" "+e.GetUrl()), fact("Answer", answer))
	if d := e.GetDomain(); d != nil {
		site := short(d.GetSite())
		if e.GetSiteVersion() != 0 {
			site += fmt.Sprint(", version ", e.GetSiteVersion())
		}
		details = append(details,
			fact("Domain", fmt.Sprintf("%s of tenant %s, %s", d.GetHostname(), short(parent(d.GetName())), word(d.GetState()))),
			certificateFact(d.GetCertificate()), problemsFact(d), fact("Site", site))
		details = append(details, rejectionDetails(d.GetRejection())...)
	}
	return append(details, routesFact(e), fact("Rules", e.GetRules()...), originsFact(e.GetOrigins()), envoysFact(e.GetEnvoys()), fact("Notes", e.GetNotes()...))
}

func certificateFact(c *shinglev1.Certificate) detail {
	if c == nil {
		return detail{}
	}
	return fact("Certificate",
		fmt.Sprintf("%s, for %s", word(c.GetSource()), strings.Join(c.GetDnsNames(), ", ")),
		fmt.Sprintf("from %s, until %s", c.GetIssuer(), timestamp(c.GetExpireTime())))
}

func routesFact(e *shinglev1.Explanation) detail {
	d := fact("Routes")
	for _, r := range e.GetSkippedRoutes() {
		d.lines = append(d.lines, fmt.Sprintf("routes[%d] is skipped: %s", r.GetIndex(), r.GetReason()))
	}
	if r := e.GetMatchedRoute(); r != nil {
		d.lines = append(d.lines, fmt.Sprintf("routes[%d] matches", r.GetIndex()))
	}
	return d
}

func originsFact(origins []*shinglev1.ExplainedOrigin) detail {
	d := fact("Origin")
	for _, o := range origins {
		line := o.GetName()
		if len(origins) > 1 {
			line += fmt.Sprintf(" (%.4g%%)", 100*o.GetShare())
		}
		line += " at " + strings.Join(o.GetUrls(), ", ")
		if backups := o.GetBackupUrls(); len(backups) > 0 {
			line += ", or else " + strings.Join(backups, ", ")
		}
		d.lines = append(d.lines, line, fmt.Sprintf("  gets %s with Host %s", o.GetPath(), cmp.Or(o.GetHost(), "as in its URL")))
	}
	return d
}

func envoysFact(held *shinglev1.HoldingEnvoys) detail {
	d := fact("Held by", strings.Join(held.GetIds(), ", "))
	if more := int(held.GetCount()) - len(held.GetIds()); more > 0 {
		d.lines = append(d.lines, fmt.Sprintf("and %d more", more))
	} else if held != nil && held.GetCount() == 0 {
		d.lines = append(d.lines, "no Envoy")
	}
	if held.GetIncomplete() {
		d.lines = append(d.lines, "some Envoys did not answer in time")
	}
	return d
}
