package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/model"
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
	change, timeout := c.check.Change(req.GetChangeToken()), defaultWait
	if t := req.GetTimeout(); t != nil {
		timeout = t.AsDuration()
		if !t.IsValid() || timeout <= 0 || timeout > maxWait {
			c.check.Invalid("timeout", "must be more than 0 and at most %.0f seconds", maxWait.Seconds())
		}
	}
	status, err := awaitChange(c, change, timeout)
	switch {
	case err != nil:
		return nil, err
	case status.GetState() == shinglev1.ChangeStatus_REJECTED:
		return nil, apierr.ChangeRejected.Errorf("%s; the write stands", describeRejection(status.GetRejection())).With(status)
	case status.GetState() == shinglev1.ChangeStatus_PENDING:
		return nil, apierr.ChangeLagging.Errorf("%s; the write stands", c.present.describeLag(status)).With(status)
	}
	return new(shinglev1.WaitForChangeResponse), nil
}

func (changeService) GetChangeStatus(ctx context.Context, req *shinglev1.GetChangeStatusRequest) (*shinglev1.ChangeStatus, error) {
	c := callOf(ctx)
	return awaitChange(c, c.check.Change(req.GetChangeToken()), statusWait)
}

// awaitChange returns how far a change has come once that is settled, or after timeout.
func awaitChange(c *call, change model.Change, timeout time.Duration) (*shinglev1.ChangeStatus, error) {
	if err := c.check.Refusal(); err != nil {
		return nil, err
	}
	if anothersWildcard(c, change.Key) {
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
	case isUnreadable && c.caller.SeesEnvoys():
		return nil, apierr.ChangeUnreadable.Errorf("%v; the write stands", unreadable)
	case isUnreadable:
		return nil, apierr.ChangeUnreadable.Errorf("a server cannot read the record; the write stands, but is not in effect")
	case isRejected:
		return &shinglev1.ChangeStatus{State: shinglev1.ChangeStatus_REJECTED, Rejection: liveRejection(c, rejected)}, nil
	case err != nil && c.running.Err() != nil:
		return nil, apierr.ShuttingDown.Errorf("this server is shutting down; the write stands, so wait again")
	case err != nil && !lagging:
		return nil, err
	}

	// No Envoy may hold the name just now, and so none object.
	rejection, err := standingRejection(c, change.Key)
	switch {
	case rejection != nil:
		return &shinglev1.ChangeStatus{State: shinglev1.ChangeStatus_REJECTED, Rejection: rejection}, nil
	case lagging: // which is so whether or not the store has answered
		return c.present.lag(lag), nil
	case err != nil:
		return nil, err
	}
	return &shinglev1.ChangeStatus{State: shinglev1.ChangeStatus_IN_EFFECT}, nil
}

// anothersWildcard reports whether key is of a wildcard that no write of the caller's can
// have changed. A wait for one costs every Envoy a look at all the names beneath it.
func anothersWildcard(c *call, key model.Key) (anothers bool) {
	if c.caller.Confined() && strings.HasPrefix(key.ID, "*.") {
		_ = c.work.View(func(tx *store.Tx) error { // if that fails, so will the rest
			_, d, err := servingRecord(tx, key)
			anothers = d != nil && d.GetTenant() != c.caller.GetTenant()
			return err
		})
	}
	return anothers
}

func (p *presenter) lag(lag *model.LagError) *shinglev1.ChangeStatus {
	status := &shinglev1.ChangeStatus{State: shinglev1.ChangeStatus_PENDING}
	if !p.caller.SeesEnvoys() {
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

func (p *presenter) describeLag(status *shinglev1.ChangeStatus) string {
	if !p.caller.SeesEnvoys() {
		return "the change has not taken effect everywhere yet"
	}
	lag := &model.LagError{Envoys: status.GetLaggingEnvoys(), Routers: status.GetLaggingRouters()}
	if more := int(status.GetLaggingEnvoyCount()+status.GetLaggingRouterCount()) - len(lag.Envoys) - len(lag.Routers); more > 0 {
		return fmt.Sprintf("%v, nor by %d more", lag, more)
	}
	return lag.Error()
}
