package cli

import (
	"context"

	"github.com/spf13/cobra"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

func unverifyDomainCommand(r resource[*shinglev1.Domain]) *cobra.Command {
	cmd := r.describe("unverify", "Withdraw a domain's proof, so that it is not served until it is verified again")
	cmd.Example += " --wait"
	w := newWrite(cmd, withEtag, withWait)
	return r.command(cmd, func(ctx context.Context, name string) error {
		d, err := shinglev1.NewDomainServiceClient(r).UnverifyDomain(ctx, &shinglev1.UnverifyDomainRequest{Name: name, Etag: w.etag, ValidateOnly: w.dryRun})
		if err != nil {
			return err
		}
		r.noteRemainingProof(d)
		return r.finish(ctx, w, d)
	})
}

func reinstateDomainCommand(r resource[*shinglev1.Domain]) *cobra.Command {
	cmd := r.describe("reinstate", "Undo a takeover: vouch for the claim that lost a name, in place of the one that has it")
	cmd.Example += " --tenant acme --wait"
	w := newWrite(cmd, withEtag, withWait)
	r.command(cmd, func(ctx context.Context, name string) error {
		d, err := shinglev1.NewDomainServiceClient(r).ReinstateDomain(ctx, &shinglev1.ReinstateDomainRequest{Name: name, Etag: w.etag, ValidateOnly: w.dryRun})
		if err != nil {
			return err
		}
		return (&domainWrite{resource: r, cmd: cmd, w: w}).finish(ctx, d, false)
	})
	cmd.Flag("tenant").Usage = "the `tenant` that is to have the name back"
	_ = cmd.MarkFlagRequired("tenant") // it has just been added
	return cmd
}

// noteRemainingProof says so if d is still verified after a command that took a proof away.
func (c *client) noteRemainingProof(d *shinglev1.Domain) {
	switch d.GetProof() {
	case shinglev1.Domain_PROOF_UNSPECIFIED:
	case shinglev1.Domain_OWN_WILDCARD:
		c.notef("note: the domain stays verified for as long as its tenant serves the wildcard above it")
	default:
		c.notef("note: the domain stays verified, as its proof is %s; `shingle domain unverify` withdraws that", word(d.GetProof()))
	}
}
