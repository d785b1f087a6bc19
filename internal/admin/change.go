package admin

import (
	"context"
	"errors"
	"strings"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/hostname"
	"github.com/shingle-proxy/shingle/internal/model"
)

const (
	defaultWait = 30 * time.Second
	maxWait     = 5 * time.Minute
)

type changeService struct {
	shinglev1.UnimplementedChangeServiceServer
}

func (changeService) WaitForChange(ctx context.Context, req *shinglev1.WaitForChangeRequest) (*shinglev1.WaitForChangeResponse, error) {
	c := callOf(ctx)
	change, timeout := c.checkChange(req.GetChangeToken()), defaultWait
	if t := req.GetTimeout(); t != nil {
		if timeout = t.AsDuration(); !t.IsValid() || timeout <= 0 || timeout > maxWait {
			c.invalid("timeout", "must be more than 0 and at most %.0f seconds", maxWait.Seconds())
		}
	}
	if err := c.refusal(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(c.running, cancel)()
	if err := c.Changes.Wait(ctx, change); err != nil {
		return nil, c.explainWait(err)
	}
	return new(shinglev1.WaitForChangeResponse), nil
}

// checkChange reads a change token, which anyone could have made up. A domain's is
// open to all: it names no tenant, and outlives the claim that it came from.
func (c *call) checkChange(token string) model.Change {
	change, err := model.ParseChange(token)
	var ok bool
	switch key := change.Key; key.Kind {
	case model.KindTenant, model.KindSite:
		tenant, site, isSite := strings.Cut(key.ID, "/")
		ok = resourceID.MatchString(tenant) && isSite == (key.Kind == model.KindSite) && (!isSite || resourceID.MatchString(site))
		c.reach(tenant)
	case model.KindDomain:
		host, _ := hostname.Parse(key.ID)
		ok = host.String() == key.ID
	}
	if err != nil || !ok {
		c.invalid("change_token", "must be the change_token of a tenant, site or domain, as this API returned it")
	}
	return change
}

// explainWait tells a tenant nothing of the fleet. Envoy's reason could also quote
// a shared site, or another tenant's resource from the same batch.
func (c *call) explainWait(err error) error {
	_, lagging := errors.AsType[*model.LagError](err)
	_, rejected := errors.AsType[*model.RejectedError](err)
	switch {
	case rejected && c.confined():
		return changeRejected.errorf("an Envoy rejected the change, and the operator can see why; the write stands")
	case rejected:
		return changeRejected.errorf("%v; the write stands", err)
	case c.running.Err() != nil:
		return shuttingDown.errorf("this server is shutting down; the write stands, so wait again")
	case lagging && c.confined():
		return changeLagging.errorf("the change has not taken effect everywhere yet; the write stands")
	case lagging:
		return changeLagging.errorf("%v; the write stands", err)
	}
	return err
}
