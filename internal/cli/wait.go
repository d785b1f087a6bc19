package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

const (
	maxServerWait = 5 * time.Minute // the API's limit on one WaitForChange
	// maxReplyMargin is how long before the deadline the server is told to give
	// up, so that its account of who lags arrives in time.
	maxReplyMargin = 500 * time.Millisecond

	firstPoll, lastPoll = 2 * time.Millisecond, 500 * time.Millisecond
)

// unverified says why the pending claim d is not served, and what would serve it.
func unverified(d *shinglev1.Domain) error {
	host := d.GetHostname()
	if strings.HasPrefix(host, "*") {
		host = "'" + host + "'" // for the shell
	}
	if awaitsProof(d) {
		return fmt.Errorf("the claim is stored, but is not served until it is verified; set its DNS records, and `shingle domain check %s --tenant %s` tells how that went",
			host, short(parent(d.GetName())))
	}
	return fmt.Errorf("the claim is stored, but is not served until it is verified; with an operator's or provisioner's token, run `shingle domain update %s --tenant %s --verified`",
		host, short(parent(d.GetName())))
}

func unconfirmed(cause error) error {
	return exitError{fmt.Errorf("written, but not seen to take effect: %w", cause), exitUnconfirmed}
}

// changeToken is for a tenant, site or domain, or for their rules.
func changeToken(m proto.Message) string {
	return m.(interface{ GetChangeToken() string }).GetChangeToken()
}

// await waits, if w asks for it, until the write that returned m is in effect.
func (c *client) await(ctx context.Context, w *write, m proto.Message) error {
	if !w.waits() {
		return nil
	}
	return c.awaitToken(ctx, changeToken(m))
}

func (c *client) awaitToken(ctx context.Context, token string) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	deadline, _ := ctx.Deadline()
	for {
		left := max(time.Until(deadline), time.Millisecond)
		left -= min(left/5, maxReplyMargin)
		_, err := shinglev1.NewChangeServiceClient(c).WaitForChange(ctx, &shinglev1.WaitForChangeRequest{
			ChangeToken: token,
			Timeout:     durationpb.New(min(left, maxServerWait)),
		})
		switch {
		case err == nil:
			return nil
		case hasReason(err, "CHANGE_REJECTED"):
			return exitError{err, exitRejected}
		case statusCode(err) != codes.DeadlineExceeded || left <= maxServerWait:
			return unconfirmed(err)
		}
	}
}

// awaitSite is await for a site that was written. It returns the site with what the
// wait has made of that version, even with an error.
func (c *client) awaitSite(ctx context.Context, w *write, s *shinglev1.Site) (*shinglev1.Site, error) {
	waitErr := c.await(ctx, w, s)
	if !w.waits() || s.GetStatus().GetState() != shinglev1.SiteVersion_UNTRIED && exitCode(waitErr) != exitRejected {
		return s, waitErr
	}
	now, err := sites(c).get(ctx, s.GetName())
	if err != nil || now.GetUid() != s.GetUid() || now.GetVersion() != s.GetVersion() {
		return s, waitErr // which is still what was written
	}
	if waitErr == nil && now.GetStatus().GetState() == shinglev1.SiteVersion_UNTRIED {
		c.notef("note: version %d is untried: it has raw Envoy fields, and no Envoy has been given it yet; after a request to one of its domains, run `shingle site status %s`",
			s.GetVersion(), short(s.GetName()))
	}
	return now, waitErr
}

// awaitDomain is await for a domain that was added or updated, which is not in
// effect until it has proof and a certificate. It returns the domain as last seen, even
// with an error. If withdrawn, the write was meant to stop it being served.
func (c *client) awaitDomain(ctx context.Context, w *write, d *shinglev1.Domain, withdrawn bool) (*shinglev1.Domain, error) {
	if !w.waits() {
		return d, nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	d, err := c.awaitActive(ctx, d, withdrawn)
	if err != nil {
		return d, err
	}
	return d, c.await(ctx, w, d)
}

// outlastsAWait reports whether p keeps a domain from being served until the platform acts.
func outlastsAWait(p *shinglev1.Problem) bool {
	return p.GetCode() == shinglev1.Problem_NAME_NOT_ELIGIBLE || p.GetCode() == shinglev1.Problem_TENANT_SUSPENDED
}

// noteOpenRequests follows a wait for a write that takes a site away from its visitors. Envoy
// cannot end the open requests of one virtual host, so a wait does not cover them.
func (c *client) noteOpenRequests(w *write) {
	if w.waits() {
		c.notef("note: downloads and WebSockets that were already open go on until they end, " +
			"for at most Envoy's --max-request-duration (4 hours by default)")
	}
}

// awaitActive waits until d has proof and a certificate, on the terms of [client.awaitDomain].
func (c *client) awaitActive(ctx context.Context, d *shinglev1.Domain, withdrawn bool) (*shinglev1.Domain, error) {
	for delay := firstPoll; d.GetState() == shinglev1.Domain_PENDING_CERTIFICATE || awaitsProof(d) && !withdrawn; delay = min(2*delay, lastPoll) {
		if i := slices.IndexFunc(d.GetProblems(), outlastsAWait); i >= 0 {
			return d, unconfirmed(errors.New(d.GetProblems()[i].GetMessage()))
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done(): // the call fails at once
		}
		next, err := domains(c).get(ctx, d.GetName())
		switch {
		case statusCode(err) == codes.DeadlineExceeded && awaitsProof(d):
			return d, unconfirmed(heldUp(d, fmt.Sprintf("the claim is not verified after %s (--timeout)", c.timeout)))
		case statusCode(err) == codes.DeadlineExceeded:
			return d, unconfirmed(heldUp(d, fmt.Sprintf("the domain has no certificate after %s (--timeout)", c.timeout)))
		case statusCode(err) == codes.NotFound, err == nil && next.GetUid() != d.GetUid():
			return d, unconfirmed(errors.New("the domain was deleted meanwhile"))
		case err != nil:
			return d, unconfirmed(err)
		}
		d = next
	}
	if d.GetState() == shinglev1.Domain_PENDING_VERIFICATION && !withdrawn {
		return d, exitError{unverified(d), exitUnconfirmed}
	}
	return d, nil
}
