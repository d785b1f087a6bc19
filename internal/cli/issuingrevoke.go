package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

func revokeCertificatesCommand(c *client) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "revoke",
		Short: "Revoke a domain's certificate, or all of a tenant's, and replace them",
		Long: `Have the CA that issued it revoke a domain's certificate, or those of all a tenant's domains,
deleted ones too. That cannot be undone.

Each is replaced at once, with a new key, and is served until then. To have none replaced, first
suspend the tenant or delete the domain.`,
		Example: `  shingle issuing revoke --domain shop.example.com --reason key-compromise
  shingle issuing revoke --tenant acme --yes`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var domain, tenant, reason string
	var confirmed bool
	req, flags := new(shinglev1.RevokeCertificatesRequest), cmd.Flags()
	flags.Var(textFlag(&domain), "domain", "revoke that of the domain with this `hostname`")
	addTenant(c, cmd, &tenant, "revoke all of this `tenant`'s; beside --domain, that domain's tenant")
	addChoice(cmd, flags, &reason, "reason", "", "the `reason` that the CA is given, if any", "key-compromise", "superseded", "cessation-of-operation")
	flags.Var(parsedFlag[*timestamppb.Timestamp]{&req.CutoffTime, parseCutoff}, "cutoff", "leave those that were ordered after this `time`, as when repeating the command (default now)")
	flags.BoolVar(&req.ValidateOnly, "dry-run", false, "list what would be revoked, and ask no CA")
	flags.BoolVar(&confirmed, "yes", false, "confirm that all of a tenant's are meant")

	cmd.RunE = c.run(func(ctx context.Context, _ string) (err error) {
		req.Name = tenant
		req.Reason = shinglev1.RevokeCertificatesRequest_Reason(shinglev1.RevokeCertificatesRequest_Reason_value[strings.ToUpper(strings.ReplaceAll(reason, "-", "_"))])
		switch {
		case domain != "":
			if req.Name, err = domainName(domain, tenant); err != nil {
				return err
			}
		case tenant == "":
			return misuse(cmd, errors.New("give --domain or --tenant"))
		case !confirmed && !req.GetValidateOnly():
			return usagef("this would revoke every certificate of tenant %s, for good; list them with --dry-run, and confirm with --yes", short(tenant))
		}
		return c.revokeCertificates(ctx, req)
	})
	return cmd
}

func parseCutoff(text string) (*timestamppb.Timestamp, error) {
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return nil, errors.New("give a time such as 2030-01-31T12:00:00Z")
	}
	return timestamppb.New(at), nil
}

// revokeCertificates goes through every page, and prints what was done even if a call fails.
func (c *client) revokeCertificates(ctx context.Context, req *shinglev1.RevokeCertificatesRequest) error {
	api := shinglev1.NewIssuingServiceClient(&patientClient{client: c})
	if req.GetCutoffTime() == nil { // by the server's clock. With it, any call is safe to repeat.
		trial, err := api.RevokeCertificates(ctx, &shinglev1.RevokeCertificatesRequest{Name: req.GetName(), ValidateOnly: true})
		if err != nil {
			return err
		}
		req.CutoffTime = trial.GetCutoffTime()
	}
	all := &shinglev1.RevokeCertificatesResponse{CutoffTime: req.GetCutoffTime()}
	var err error
	for more := true; more && err == nil; more = req.GetPageToken() != "" {
		var page *shinglev1.RevokeCertificatesResponse
		page, err = api.RevokeCertificates(ctx, req)
		all.Revocations, req.PageToken = append(all.Revocations, page.GetRevocations()...), page.GetNextPageToken()
		if req.GetPageToken() != "" && !req.GetValidateOnly() {
			c.notef("%s so far", textutil.Count(len(all.GetRevocations()), "certificate"))
		}
	}

	counts := make(map[shinglev1.Revocation_Outcome]int)
	for _, m := range all.GetRevocations() {
		counts[m.GetOutcome()]++
	}
	failed := counts[shinglev1.Revocation_FAILED]
	printErr := c.printRevocations(all, req.GetValidateOnly())
	if req.GetValidateOnly() {
		c.notef("dry run: %s would be revoked", textutil.Count(counts[shinglev1.Revocation_REVOKED], "certificate"))
	} else if failed > 0 || err != nil {
		c.notef("note: to try again and revoke no replacement, add --cutoff %s", req.GetCutoffTime().AsTime().Format(time.RFC3339Nano))
	}
	if err == nil && failed > 0 {
		code := exitFailure
		if counts[shinglev1.Revocation_REVOKED] > 0 {
			code = exitPartial
		}
		err = exitError{fmt.Errorf("%s could not be revoked", textutil.Count(failed, "certificate")), code}
	}
	return cmp.Or(err, printErr)
}

func (c *client) printRevocations(all *shinglev1.RevokeCertificatesResponse, dryRun bool) error {
	if c.output == formatJSON {
		return printJSON(c.env.Stdout, all)
	}
	t := newTable(c.env.Stdout)
	t.add("DOMAIN", "SERIAL", "CA", "OUTCOME")
	for _, m := range all.GetRevocations() {
		name, outcome := short(m.GetDomain()), word(m.GetOutcome())
		if m.GetDeleted() {
			name += " (deleted)"
		}
		if m.GetDetail() != "" {
			outcome += ": " + m.GetDetail()
		} else if dryRun {
			outcome = "would be revoked"
		}
		t.add(name, m.GetSerialNumber(), cmp.Or(m.GetAcmeDirectory(), "-"), outcome)
	}
	return t.flush()
}
