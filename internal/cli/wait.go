package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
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
	return fmt.Errorf("the claim is stored, but is not served until it is verified; with an operator's or provisioner's token, run `shingle domain update %s --tenant %s --verified`",
		host, short(parent(d.GetName())))
}

func unconfirmed(cause error) error {
	return exitError{fmt.Errorf("written, but not seen to take effect: %w", cause), exitUnconfirmed}
}

// await waits, if w asks for it, until the write that returned m is in effect.
func (c *client) await(ctx context.Context, w *write, m message) error {
	changed, ok := m.(interface{ GetChangeToken() string })
	if !w.waits() || !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	deadline, _ := ctx.Deadline()
	for {
		left := max(time.Until(deadline), time.Millisecond)
		left -= min(left/5, maxReplyMargin)
		_, err := shinglev1.NewChangeServiceClient(c).WaitForChange(ctx, &shinglev1.WaitForChangeRequest{
			ChangeToken: changed.GetChangeToken(),
			Timeout:     durationpb.New(min(left, maxServerWait)),
		})
		if err == nil {
			return nil
		}
		if statusCode(err) != codes.DeadlineExceeded || left <= maxServerWait {
			return unconfirmed(err)
		}
	}
}

// awaitDomain is await for a domain that was added or updated, which is not in
// effect until it has a certificate. It returns the domain as last seen, even
// with an error. If withdrawn, the write was meant to stop it being served.
func (c *client) awaitDomain(ctx context.Context, w *write, d *shinglev1.Domain, withdrawn bool) (*shinglev1.Domain, error) {
	if !w.waits() {
		return d, nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	for delay := firstPoll; d.GetState() == shinglev1.Domain_PENDING_CERTIFICATE; delay = min(2*delay, lastPoll) {
		select {
		case <-time.After(delay):
		case <-ctx.Done(): // the call fails at once
		}
		next, err := domains(c).get(ctx, d.GetName())
		switch {
		case statusCode(err) == codes.DeadlineExceeded:
			return d, unconfirmed(fmt.Errorf("the domain has no certificate after %s (--timeout)", c.timeout))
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
	return d, c.await(ctx, w, d)
}
