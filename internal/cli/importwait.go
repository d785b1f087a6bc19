package cli

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/cli/transfer"
)

// waitCalls is how many domains are asked about at once.
const waitCalls = 4

// awaitImport waits for proofs and certificates, and then for the latest writes to be in effect.
func (j *importJob) awaitImport(ctx context.Context, r transfer.Result) error {
	ctx, cancel := context.WithTimeout(ctx, j.timeout)
	defer cancel()
	g, groupCtx := errgroup.WithContext(ctx)
	var latest [waitCalls]*shinglev1.Domain
	for worker := range waitCalls {
		g.Go(func() error {
			for i := worker; i < len(r.Pending); i += waitCalls {
				d, err := domains(j.client).get(groupCtx, r.Pending[i])
				if err != nil {
					return unconfirmed(err)
				}
				d, err = j.awaitActive(groupCtx, d, false)
				if err != nil {
					return fmt.Errorf("%s: %w", d.GetHostname(), err)
				}
				if !d.GetUpdateTime().AsTime().Before(latest[worker].GetUpdateTime().AsTime()) {
					latest[worker] = d
				}
			}
			return nil
		})
	}
	if err := g.Wait(); err != nil {
		return err
	}
	for _, d := range latest[:min(len(r.Pending), waitCalls)] {
		r.ChangeTokens = append(r.ChangeTokens, d.GetChangeToken())
	}
	for _, token := range r.ChangeTokens {
		if err := j.awaitToken(ctx, token); err != nil {
			return err
		}
	}
	return nil
}
