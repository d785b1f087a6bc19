package admin_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/model"
)

type waiterFunc func(context.Context) error

func (f waiterFunc) Wait(ctx context.Context, _ model.Change) error { return f(ctx) }

func (f waiterFunc) attach(c *admin.Config) { c.Changes = f }

var someChange = model.Change{Key: model.TenantKey("acme")}.Token()

func (c *client) wait(token string, timeout *durationpb.Duration) error {
	return errOf(c.WaitForChange(c.ctx, &pb.WaitForChangeRequest{ChangeToken: token, Timeout: timeout}))
}

func TestOnlyThePlatformIsToldWhichEnvoysFailed(t *testing.T) {
	operator := start(t)
	tenant := operator.asTenant(acme)
	token := must(tenant.addDomain(acme, "shop.example.com", &pb.Domain{Site: acmeWeb})).GetChangeToken()
	check(tenant.wait(token, nil))
	equal(t, operator.server.Changes.Waited(), []model.Change{must(model.ParseChange(token))})

	for _, tt := range []struct {
		result error
		code   codes.Code
		reason string
	}{
		{&model.LagError{Envoys: []string{"edge-1", "edge-2"}}, codes.DeadlineExceeded, "CHANGE_LAGGING"},
		{&model.RejectedError{Envoy: "edge-1", Reason: "bad edge case"}, codes.FailedPrecondition, "CHANGE_REJECTED"},
		{&model.UnreadableError{Shard: "edge-shard"}, codes.FailedPrecondition, "CHANGE_UNREADABLE"},
	} {
		operator.server.Changes.Set(tt.result)
		fails(t, operator.wait(token, nil), tt.code, tt.reason, tt.result.Error())
		err := tenant.wait(token, nil)
		fails(t, err, tt.code, tt.reason, "the write stands")
		if strings.Contains(err.Error(), "edge") {
			t.Errorf("a tenant was told %q", err)
		}
	}
}

func TestAWaitLastsAsLongAsItAsks(t *testing.T) {
	allowed := make(chan time.Duration, 1)
	c := start(t, waiterFunc(func(ctx context.Context) error {
		deadline, _ := ctx.Deadline()
		allowed <- time.Until(deadline).Round(10 * time.Second)
		return nil
	}).attach)
	check(c.wait(someChange, nil))
	equal(t, <-allowed, 30*time.Second)
	check(c.rest("POST /v1/changes:wait", `{"change_token": "`+someChange+`", "timeout": "300s"}`).err())
	equal(t, <-allowed, 5*time.Minute)

	for _, d := range []time.Duration{-time.Second, 0, 301 * time.Second} {
		invalid(t, c.wait(someChange, durationpb.New(d)), "timeout")
	}
	for _, key := range []model.Key{{}, model.ChainKey("00"), model.TenantKey("acme/web"), model.SiteKey("acme", ""), {Kind: model.KindDomain, ID: "SHOP.example.com"}} {
		invalid(t, c.wait(model.Change{Key: key}.Token(), nil), "change_token")
	}
}

func TestATenantCannotMakeEnvoysLookAtAnothersWildcard(t *testing.T) {
	operator := start(t)
	must(operator.CreateTenant(operator.ctx, &pb.CreateTenantRequest{TenantId: "nosy"}))
	token := must(operator.addDomain(acme, "*.example.com", &pb.Domain{Site: acmeWeb, Vouched: true})).GetChangeToken()
	check(operator.asTenant("tenants/nosy").wait(token, nil))
	equal(t, len(operator.server.Changes.Waited()), 0)
	check(operator.asTenant(acme).wait(token, nil))
	equal(t, len(operator.server.Changes.Waited()), 1)
}
