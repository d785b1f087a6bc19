package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/store"
)

const (
	defaultWait = 30 * time.Second
	maxWait     = 5 * time.Minute
	// statusWait outlasts an Envoy's move to another server.
	statusWait = 2 * time.Second
	// maxLaggingBytes keeps the ids that an error names within what its headers hold.
	maxLaggingBytes = 1024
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
	status, err := c.await(change, timeout)
	switch {
	case err != nil:
		return nil, err
	case status.GetState() == shinglev1.ChangeStatus_REJECTED:
		return nil, changeRejected.errorf("%s; the write stands", describeRejection(status.GetRejection())).with(status)
	case status.GetState() == shinglev1.ChangeStatus_PENDING:
		return nil, changeLagging.errorf("%s; the write stands", c.describeLag(status)).with(status)
	}
	return new(shinglev1.WaitForChangeResponse), nil
}

func (changeService) GetChangeStatus(ctx context.Context, req *shinglev1.GetChangeStatusRequest) (*shinglev1.ChangeStatus, error) {
	c := callOf(ctx)
	return c.await(c.checkChange(req.GetChangeToken()), statusWait)
}

// checkChange reads a change token, which anyone could have made up. A domain's is
// open to all: it names no tenant, and outlives the claim that it came from.
func (c *call) checkChange(token string) model.Change {
	change, err := model.ParseChange(token)
	var ok bool
	switch key := change.Key; key.Kind {
	case model.KindTenant, model.KindSite:
		tenant, site, isSite := strings.Cut(key.ID, "/")
		ok = model.ValidID(tenant) && isSite == (key.Kind == model.KindSite) && (!isSite || model.ValidID(site))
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

// await returns how far a change has come once that is settled, or after timeout.
func (c *call) await(change model.Change, timeout time.Duration) (*shinglev1.ChangeStatus, error) {
	if err := c.refusal(); err != nil {
		return nil, err
	}
	if c.anothersWildcard(change.Key) {
		return &shinglev1.ChangeStatus{State: shinglev1.ChangeStatus_IN_EFFECT}, nil
	}
	ctx, cancel := context.WithTimeout(c.ctx, timeout)
	defer cancel()
	defer context.AfterFunc(c.running, cancel)()
	err := c.Changes.Wait(ctx, change)
	lag, lagging := errors.AsType[*model.LagError](err)
	rejected, isRejected := errors.AsType[*model.RejectedError](err)
	unreadable, isUnreadable := errors.AsType[*model.UnreadableError](err)
	switch {
	case isUnreadable && c.seesEnvoys():
		return nil, changeUnreadable.errorf("%v; the write stands", unreadable)
	case isUnreadable:
		return nil, changeUnreadable.errorf("a server cannot read the record; the write stands, but is not in effect")
	case isRejected:
		return &shinglev1.ChangeStatus{State: shinglev1.ChangeStatus_REJECTED, Rejection: c.liveRejection(rejected)}, nil
	case err != nil && c.running.Err() != nil:
		return nil, shuttingDown.errorf("this server is shutting down; the write stands, so wait again")
	case err != nil && !lagging:
		return nil, err
	}

	// No Envoy may hold the name just now, and so none object.
	rejection, err := c.standingRejection(change.Key)
	switch {
	case rejection != nil:
		return &shinglev1.ChangeStatus{State: shinglev1.ChangeStatus_REJECTED, Rejection: rejection}, nil
	case lagging: // which is so whether or not the store has answered
		return c.showLag(lag), nil
	case err != nil:
		return nil, err
	}
	return &shinglev1.ChangeStatus{State: shinglev1.ChangeStatus_IN_EFFECT}, nil
}

// anothersWildcard reports whether key is of a wildcard that no write of the caller's can
// have changed. A wait for one costs every Envoy a look at all the names beneath it.
func (c *call) anothersWildcard(key model.Key) (anothers bool) {
	if c.confined() && strings.HasPrefix(key.ID, "*.") {
		_ = c.view(func(tx *store.Tx) error { // if that fails, so will the rest
			_, d, err := servingRecord(tx, key)
			anothers = d != nil && d.GetTenant() != c.caller.GetTenant()
			return err
		})
	}
	return anothers
}

func (c *call) showLag(lag *model.LagError) *shinglev1.ChangeStatus {
	status := &shinglev1.ChangeStatus{State: shinglev1.ChangeStatus_PENDING}
	if !c.seesEnvoys() {
		return status
	}
	status.LaggingEnvoys, status.LaggingEnvoyCount = firstIDs(lag.Envoys), int32(len(lag.Envoys))
	status.LaggingRouters, status.LaggingRouterCount = firstIDs(lag.Routers), int32(len(lag.Routers))
	return status
}

// firstIDs returns as many of ids as fit in maxLaggingBytes.
func firstIDs(ids []string) (first []string) {
	room := maxLaggingBytes
	for _, id := range ids {
		id = envoyID(id)
		room -= len(id) + len(", ")
		if room < 0 {
			break
		}
		first = append(first, id)
	}
	return first
}

// envoyID returns a node id, which an Envoy chooses, as text that a reply can hold.
func envoyID(id string) string { return textutil.Cut(id, 256) }

func (c *call) describeLag(status *shinglev1.ChangeStatus) string {
	if !c.seesEnvoys() {
		return "the change has not taken effect everywhere yet"
	}
	lag := &model.LagError{Envoys: status.GetLaggingEnvoys(), Routers: status.GetLaggingRouters()}
	if more := int(status.GetLaggingEnvoyCount()+status.GetLaggingRouterCount()) - len(lag.Envoys) - len(lag.Routers); more > 0 {
		return fmt.Sprintf("%v, nor by %d more", lag, more)
	}
	return lag.Error()
}
