package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/cli/certfiles"
	"github.com/shingle-proxy/shingle/internal/cli/transfer"
)

// An importJob is one run of `shingle import`.
type importJob struct {
	*client
	cmd *cobra.Command
	w   *write

	options                     transfer.Options
	tenant, certsDir, caddyPath string
	skipAccount, cloudflare     bool

	caddy *certfiles.Caddy // or nil
}

func importCommand(c *client) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import [FILE...]",
		Short: "Bring in domains, certificates, sites and tenants from a file, Caddy or Cloudflare",
		Long: `Bring in domains, certificates, sites and tenants from a file, Caddy or Cloudflare.

FILE, or - for standard input, is CSV with headings such as domain, tenant and site, JSON Lines
with the same keys, or a plain list of names. A bad row is reported by its line, and the rest go
on. Nothing is deleted, and it is safe to interrupt an import and run it again.

With --cloudflare, each FILE holds saved pages of Cloudflare's list of custom hostnames, or is a
folder of such .json files. Whatever does not come in as it was there gets a warning.`,
		Example: `  shingle import domains.csv --verified --create-tenants --dry-run
  shingle import names.txt --site acme/web --verified --certs /etc/letsencrypt/live
  shingle import --caddy ~/.local/share/caddy --site acme/web --verified --wait
  shingle import --cloudflare page-*.json --site acme/web --verified
  shingle import --cloudflare pages/ --site platform/app --verified --tenant-from customerId --create-tenants`,
	}
	j := &importJob{client: c, cmd: cmd, w: newWrite(cmd, withWait)}
	cmd.Args = j.checkArguments
	addTenant(c, cmd, &j.tenant, "the `tenant` of every row; one for another fails (default the row's, else the token's tenant, else the site's)")
	flags := cmd.Flags()
	flags.Var(textFlag(&j.options.Site), "site", "the site of domains that name none, as `TENANT/SITE`, or SITE for one of each row's tenant")
	flags.Var(textFlag(&j.options.TenantFrom), "tenant-from", "take each domain's tenant from this `KEY` of its metadata, such as customerId or customer.id, or from the column tenant, with ids of any form; --tenant is then for domains with neither")
	flags.BoolVar(&j.cloudflare, "cloudflare", false, "read the files as pages of Cloudflare's custom hostnames")
	flags.BoolVar(&j.options.Verified, "verified", false, "vouch that the tenants own the names, unless a row says otherwise")
	flags.BoolVar(&j.options.CreateTenants, "create-tenants", false, "create the tenants that do not exist")
	flags.Var(textFlag(&j.certsDir), "certs", "take certificates from this `folder`, where they are named after their domains")
	flags.Var(textFlag(&j.caddyPath), "caddy", "take certificates and ACME accounts from Caddy's data folder or export archive at this `path`; with no FILE, the names too")
	flags.BoolVar(&j.skipAccount, "skip-account", false, "leave out Caddy's ACME accounts")
	flags.BoolVar(&j.options.KeepCertificates, "keep-certificates", false, "leave the certificates to their owners to renew")
	addMetadata(cmd, &j.options.Metadata)
	completeFlag(cmd, "site", sites(c).complete)
	cmd.MarkFlagsMutuallyExclusive("certs", "caddy")
	cmd.RunE = c.run(j.run)
	return c.withFlags(cmd)
}

func (j *importJob) checkArguments(cmd *cobra.Command, args []string) error {
	if j.cloudflare && !slices.Contains(args, "") {
		return nil
	}
	return optionalArgument(cmd, args)
}

func optionalArgument(cmd *cobra.Command, args []string) error {
	if len(args) > 0 && args[0] == "" {
		return errors.New("the file's name is empty")
	}
	return noArguments(cmd, args[min(len(args), 1):])
}

func (j *importJob) run(ctx context.Context, path string) error {
	j.options.DryRun, j.options.Dir = j.w.dryRun, "."
	if j.tenant != "" {
		j.options.Tenant = short(j.tenant)
	}
	switch err := j.options.Check(); {
	case err != nil:
		return UsageError(err)
	case j.cloudflare && path == "":
		return misuse(j.cmd, errors.New("give the files that hold the pages, or - for standard input"))
	case j.cloudflare && j.options.Site == "":
		return misuse(j.cmd, errors.New("give --site, as Cloudflare's pages do not have the fallback origin"))
	case path == "" && j.caddyPath == "":
		return misuse(j.cmd, errors.New("give a FILE, - for standard input, or --caddy"))
	case path == "" && j.options.Site == "":
		return misuse(j.cmd, errors.New("give --site, as Caddy's storage does not say what serves a name, or give a FILE that does"))
	}
	if err := j.openCertificates(ctx); err != nil {
		return err
	}
	if j.caddy != nil {
		defer j.caddy.Close()
	}
	if j.cloudflare {
		list, err := j.readCloudflare(ctx, j.cmd.Flags().Args())
		if err != nil {
			return err
		}
		return j.send(ctx, transfer.Cloudflare(list), path, 0)
	}
	if path == "" {
		return j.send(ctx, transfer.CaddyNames(j.caddy), j.caddyPath, 0)
	}

	file := j.env.Stdin
	j.stdinRead = path == stdinPath
	if !j.stdinRead {
		opened, err := os.Open(path)
		if err != nil {
			return usagef("%s: %w", path, errors.Unwrap(err))
		}
		defer opened.Close()
		if modeOf(opened).IsDir() {
			return usagef("%s is a folder; give it to --certs if it holds certificates, or to --caddy if it is Caddy's", path)
		}
		file, j.options.Dir = opened, filepath.Dir(path)
	}
	return j.send(ctx, transfer.File(file), fileLabel(path), sizeOf(file))
}

func sizeOf(r io.Reader) int64 {
	if file, ok := r.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return info.Size()
		}
	}
	return 0
}

func (j *importJob) openCertificates(ctx context.Context) (err error) {
	switch {
	case j.certsDir != "":
		j.options.Certificates, err = certfiles.OpenFolder(j.certsDir)
		if err != nil {
			return usagef("--certs: %w", err)
		}
	case j.caddyPath != "":
		j.caddy, err = certfiles.OpenCaddy(ctx, j.caddyPath)
		if err != nil {
			return usagef("--caddy: %s: %w", j.caddyPath, err)
		}
		j.options.Certificates = j.caddy
	}
	return nil
}

func (j *importJob) send(ctx context.Context, source *transfer.Source, label string, size int64) error {
	api := &patientClient{client: j.client}
	self, err := shinglev1.NewTokenServiceClient(api).GetToken(ctx, &shinglev1.GetTokenRequest{Name: "tokens/self"})
	if err != nil {
		return err
	}
	if own := self.GetTenant(); own != "" {
		j.options.Tenant, j.options.Confined = cmp.Or(j.options.Tenant, short(own)), true
	}

	report := j.newReport(size)
	// The accounts go first, so that the first renewals are theirs.
	accounts, err := j.importAccounts(ctx, api, report)
	if err != nil {
		return err
	}
	result, err := transfer.Import(ctx, shinglev1.NewTransferServiceClient(api), source, j.options, report)
	report.end()
	if _, unreadable := errors.AsType[*transfer.ReadError](err); unreadable {
		if err = usagef("%s: %w", label, err); result.Rows == 0 && report.problems == 0 {
			return err
		}
	}
	printErr := report.summarize(importSummary{result, accounts, j.w.dryRun, err == nil})
	j.noteImport(result)
	if err != nil {
		j.notef("note: the import stopped after %d rows; it is safe to run it again", result.Rows)
		return err
	}

	if j.w.waits() {
		err = j.awaitImport(ctx, result)
	}
	if result.Failed > 0 && ctx.Err() == nil {
		err = exitError{errors.Join(fmt.Errorf("%d of %d rows failed; mend them, and run it again", result.Failed, result.Rows), err), exitPartial}
	}
	return cmp.Or(printErr, err)
}

// importAccounts returns the directories of the CAs whose accounts it has imported.
func (j *importJob) importAccounts(ctx context.Context, api *patientClient, report *report) ([]string, error) {
	directories := []string{}
	if j.caddy == nil || j.skipAccount {
		return directories, nil
	}
	for account, err := range j.caddy.Accounts() {
		if err == nil {
			err = j.importAccount(ctx, shinglev1.NewIssuingServiceClient(api), account)
		}
		switch {
		case err == nil:
			directories = append(directories, account.Directory)
		case ctx.Err() != nil:
			return nil, err
		default:
			report.Problem(transfer.Problem{Message: fmt.Sprintf("an ACME account is left out: %v; see `shingle issuing import-account --help`", err)})
		}
	}
	return directories, nil
}

// importAccount leaves alone one that the store is known to have, as the operator may have put
// another in its place since.
func (j *importJob) importAccount(ctx context.Context, api shinglev1.IssuingServiceClient, a certfiles.Account) error {
	issuing, err := api.GetIssuing(ctx, new(shinglev1.GetIssuingRequest))
	known := slices.ContainsFunc(issuing.GetAccounts(), func(held *shinglev1.AcmeAccount) bool { return a.URL != "" && held.GetUrl() == a.URL })
	if err == nil && !known && !j.w.dryRun {
		_, err = api.ImportAcmeAccount(ctx, &shinglev1.ImportAcmeAccountRequest{Directory: a.Directory, PrivateKeyPem: a.Key})
	}
	return err
}

func (j *importJob) noteImport(r transfer.Result) {
	if n := r.Domains.Total() - r.Certificates; n > 0 && j.options.Certificates != nil {
		j.notef("note: no certificate was found for %d of the domains", n)
	}
	switch {
	case r.Unvouched == 0:
	case j.cloudflare && j.options.Verified:
		j.notef("note: Cloudflare has not validated %d of the new domains, and they are served only once they are proved; to vouch for one, run `shingle domain update NAME --verified`", r.Unvouched)
	default:
		j.notef("note: nobody has vouched for %d of the new domains, and a name is served only once it is proved; to vouch, run this again with --verified", r.Unvouched)
	}
	j.noteDryRun(j.w)
}
