package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// A domainWrite is a command that adds or updates a domain.
type domainWrite struct {
	resource[*shinglev1.Domain]
	cmd *cobra.Command
	w   *write

	domain            shinglev1.Domain // as far as the flags give it
	redirect          shinglev1.DomainRedirect
	edit              *metadataEdit
	certFile, keyFile string
	managed           bool
	showRecords       bool
}

func newDomainWrite(r resource[*shinglev1.Domain], cmd *cobra.Command, more ...writeFlag) *domainWrite {
	dw := &domainWrite{resource: r, cmd: cmd, w: newWrite(cmd, more...)}
	flags := cmd.Flags()
	flags.Var(parsedFlag[string]{&dw.domain.Site, siteName}, "site", "the site that serves the domain, as `TENANT/SITE`")
	flags.Var(textFlag(&dw.redirect.Hostname), "redirect", "in place of a site, send visitors to this `hostname`, with their path and query")
	flags.Var(countFlag(&dw.redirect.Status), "redirect-status", "the redirect's `status`: 301, 302, 303, 307 or 308 (default 308)")
	flags.Func("redirect-hsts", "send HSTS with the redirect, as `MAX-AGE[,subdomains][,preload]` or off", func(text string) (err error) {
		dw.redirect.Hsts, err = parseHSTS(text)
		return err
	})
	flags.BoolVar(&dw.domain.Vouched, "verified", false, "vouch that the tenant owns the name")
	flags.BoolVar(&dw.domain.Shared, "shared", false, "lend a wildcard's certificate to other tenants' names too")
	flags.BoolVar(&dw.domain.CertificateOnly, "certificate-only", false, "give a wildcard no site, so that it only lends its certificate")
	flags.Var(textFlag(&dw.certFile), "cert", "upload the certificate and its chain from this `file`")
	flags.Var(textFlag(&dw.keyFile), "key", "the `file` with the certificate's key, if --cert does not hold it")
	flags.BoolVar(&dw.domain.HandOver, "hand-over", false, "replace the uploaded certificate with a managed one before it ends")
	dw.edit = addMetadata(cmd, &dw.domain.Metadata)
	completeFlag(cmd, "site", sites(r.client).complete)
	return dw
}

func addDomainCommand(r resource[*shinglev1.Domain]) *cobra.Command {
	cmd := r.describe("add", "Claim a hostname or a wildcard for a tenant")
	cmd.SuggestFor = []string{"create"}
	cmd.Example += ` --site acme/web --verified --wait
  shingle domain add example.com --tenant acme --redirect www.example.com --verified
  shingle domain add '*.example.com' --tenant acme --certificate-only --verified --cert chain.pem --key key.pem`
	r.command(cmd, newDomainWrite(r, cmd, withRequestID, withWait).add)
	cmd.Flag("tenant").Usage = "the `tenant` that claims the name (default the token's tenant, else that of the site or, without --verified, of the redirect's target)"
	cmd.ValidArgsFunction = cobra.NoFileCompletions // the name is a new one
	return cmd
}

func updateDomainCommand(r resource[*shinglev1.Domain]) *cobra.Command {
	cmd := r.describe("update", "Change what the flags name, and leave the rest of a domain as it is")
	cmd.Example += " --site acme/blog --wait\n  shingle domain update shop.example.com --verified=false"
	dw := newDomainWrite(r, cmd, withEtag, withWait)
	dw.edit.addRemoveFlag(cmd)
	cmd.Flags().BoolVar(&dw.managed, "managed-certificate", false, "drop the uploaded certificate for one that Shingle manages")
	return r.command(cmd, dw.update)
}

func (dw *domainWrite) add(ctx context.Context, name string) error {
	if dw.destinations() == 0 {
		return misuse(dw.cmd, errors.New("give --site TENANT/SITE, --redirect HOSTNAME, or --certificate-only for a wildcard"))
	}
	if err := dw.prepare(ctx); err != nil {
		return err
	}
	tenant, err := dw.claimant(ctx, name)
	if err != nil {
		return err
	}
	added, err := shinglev1.NewDomainServiceClient(dw).CreateDomain(ctx, &shinglev1.CreateDomainRequest{
		Parent: tenant, DomainId: short(name), Domain: &dw.domain, ValidateOnly: dw.w.dryRun, RequestId: dw.w.requestID,
	})
	if err != nil {
		return err
	}
	switch {
	case dw.w.waits() && awaitsProof(added): // they are needed before the wait can end
		dw.notef("waiting up to %s (--timeout) for these records to be set:", dw.timeout)
		_ = printRecords(dw.env.Stderr, added) // as with any note
	case dw.output != formatJSON:
		dw.showRecords = true
	}
	return dw.finish(ctx, added, false)
}

// claimant returns the tenant for a new domain. The caller's own comes before the
// site's, since the site may be a shared one.
func (dw *domainWrite) claimant(ctx context.Context, name string) (string, error) {
	if tenant := parent(name); tenant != anyTenant {
		return tenant, nil
	}
	self, err := tokens(dw.client).get(ctx, "tokens/self")
	switch {
	case err != nil:
		return "", err
	case self.GetTenant() != "":
		return self.GetTenant(), nil
	case dw.domain.GetSite() != "":
		return parent(dw.domain.GetSite()), nil
	case dw.domain.GetVouched():
		// A redirect may lead to any tenant's domain, and that tenant would be given this name.
		return "", misuse(dw.cmd, errors.New("give --tenant, to say for whom you vouch"))
	}
	// Anyone can make a pending claim, so only a verified one says whose the target is.
	if target, err := domainName(dw.redirect.GetHostname(), ""); err == nil {
		switch d, err := dw.get(ctx, target); {
		case d.GetProof() != shinglev1.Domain_PROOF_UNSPECIFIED:
			return parent(d.GetName()), nil
		case statusCode(err) == codes.Unavailable:
			return "", err
		}
	}
	return "", misuse(dw.cmd, errors.New("give --tenant, as there is no site or served target to tell it from"))
}

func (dw *domainWrite) update(ctx context.Context, name string) error {
	mask, err := updateMask(dw.cmd, dw.edit.paths()...)
	if err != nil {
		return err
	}
	// Each of these takes the place of the others.
	switch {
	case dw.domain.GetCertificateOnly():
		mask.Paths = append(mask.Paths, "site", "redirect")
	case dw.domain.GetSite() != "":
		mask.Paths = append(mask.Paths, "redirect", "certificate_only")
	case dw.redirect.GetHostname() != "":
		mask.Paths = append(mask.Paths, "site", "certificate_only")
	}
	if err := dw.prepare(ctx); err != nil {
		return err
	}
	dw.domain.Name, dw.domain.Etag = name, dw.w.etag
	updated, err := shinglev1.NewDomainServiceClient(dw).UpdateDomain(ctx, &shinglev1.UpdateDomainRequest{
		Domain: &dw.domain, UpdateMask: mask, ValidateOnly: dw.w.dryRun,
	})
	if err != nil {
		return err
	}
	withdrawn := dw.cmd.Flags().Changed("verified") && !dw.domain.GetVouched()
	if withdrawn {
		dw.noteRemainingProof(updated)
	}
	return dw.finish(ctx, updated, withdrawn)
}

// destinations counts the flags that say what becomes of a request.
func (dw *domainWrite) destinations() (n int) {
	for _, given := range []bool{dw.domain.GetSite() != "", dw.redirect.GetHostname() != "", dw.domain.GetCertificateOnly()} {
		if given {
			n++
		}
	}
	return n
}

// prepare checks that the flags agree, and reads the files that they name.
func (dw *domainWrite) prepare(ctx context.Context) (err error) {
	if slices.ContainsFunc([]string{"redirect", "redirect-status", "redirect-hsts"}, dw.cmd.Flags().Changed) {
		dw.domain.Redirect = &dw.redirect
	}
	switch {
	case dw.destinations() > 1:
		return misuse(dw.cmd, errors.New("give only one of --site, --redirect and --certificate-only"))
	case dw.destinations() == 1 && dw.domain.GetRedirect() != nil && dw.redirect.GetHostname() == "":
		return misuse(dw.cmd, errors.New("--redirect-status and --redirect-hsts are only for a redirect"))
	case dw.keyFile != "" && dw.certFile == "":
		return misuse(dw.cmd, errors.New("--key needs --cert"))
	case dw.managed && dw.certFile != "":
		return misuse(dw.cmd, errors.New("give either --cert or --managed-certificate"))
	case !dw.managed && dw.cmd.Flags().Changed("managed-certificate"):
		return misuse(dw.cmd, errors.New("--managed-certificate cannot be false; upload a certificate with --cert"))
	case dw.certFile == "":
		return nil
	}
	upload := new(shinglev1.CertificateUpload)
	dw.domain.CertificateUpload = upload
	upload.CertificatePem, err = parseFile(ctx, dw.client, dw.certFile, certs.Text)
	if err == nil && dw.keyFile != "" {
		upload.PrivateKeyPem, err = parseFile(ctx, dw.client, dw.keyFile, certs.Text)
	}
	return err
}

// finish is [resource.finish] on the terms of [client.awaitDomain].
func (dw *domainWrite) finish(ctx context.Context, d *shinglev1.Domain, withdrawn bool) error {
	if lacksChain(dw.domain.GetCertificateUpload(), d.GetHostname()) {
		dw.notef("note: --cert holds one certificate and not its issuer's; visitors may need the intermediates too, as in fullchain.pem")
	}
	d, waitErr := dw.awaitDomain(ctx, dw.w, d, withdrawn)
	printErr := dw.printWritten(dw.w, d)
	if printErr == nil && dw.showRecords {
		printErr = printRecords(dw.env.Stdout, d)
	}
	if d.GetState() == shinglev1.Domain_PENDING_VERIFICATION && !dw.w.wait && !dw.w.dryRun {
		dw.notef("note: %v", unverified(d))
	}
	return cmp.Or(printErr, waitErr)
}

// lacksChain reports whether upload is one certificate for host that another signed.
func lacksChain(upload *shinglev1.CertificateUpload, host string) bool {
	name, err := hostname.Parse(host)
	return upload != nil && err == nil && certs.LacksChain(upload.GetCertificatePem(), upload.GetPrivateKeyPem(), name)
}
