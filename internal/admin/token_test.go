package admin_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/store/tokendb"
)

func (c *client) self() (*pb.Token, error) {
	return c.GetToken(c.ctx, &pb.GetTokenRequest{Name: "tokens/self"})
}

func TestOnlyCreateReturnsASecret(t *testing.T) {
	operator := start(t)
	req := &pb.CreateTokenRequest{Token: &pb.Token{Role: pb.Token_TENANT, Tenant: acme, DisplayName: "CI"}}
	token := must(operator.CreateToken(operator.ctx, req))
	id := strings.TrimPrefix(token.GetName(), "tokens/")
	if !regexp.MustCompile(`^shingle_` + id + `_[0-9a-f]{64}$`).MatchString(token.GetSecret()) {
		t.Errorf("the secret of %s is %q", id, token.GetSecret())
	}
	equal(t, must(connect(t, operator.server, token.GetSecret()).self()),
		&pb.Token{Name: token.GetName(), Role: pb.Token_TENANT, Tenant: acme, DisplayName: "CI", Creator: "platform", CreateTime: token.GetCreateTime()})

	req.ValidateOnly = true
	operator.writesNothing(func() { equal(t, must(operator.CreateToken(operator.ctx, req)).GetSecret(), "") })
}

func TestRevokingTakesEffectOnEveryServerAtOnce(t *testing.T) {
	operator := start(t)
	secret := operator.asProvisioner().secret
	c := connect(t, operator.server.Replica(t), secret)
	token := must(c.self())
	equal(t, must(auth.CheckToken(t.Context(), operator.server.Store.Store, secret)), true)

	req := &pb.DeleteTokenRequest{Name: token.GetName()}
	equal(t, must(operator.DeleteToken(operator.ctx, req)), token)
	fails(t, errOf(c.self()), codes.Unauthenticated, "TOKEN_INVALID")
	equal(t, must(auth.CheckToken(t.Context(), operator.server.Store.Store, secret)), false)

	fails(t, errOf(operator.DeleteToken(operator.ctx, req)), codes.NotFound, "NOT_FOUND")
	req.AllowMissing = true
	equal(t, must(operator.DeleteToken(operator.ctx, req)), new(pb.Token))
}

func TestATenantMadeAgainInheritsNoToken(t *testing.T) {
	operator := start(t)
	create := &pb.CreateTenantRequest{TenantId: "initech"}
	name := must(operator.CreateTenant(operator.ctx, create)).GetName()
	c := operator.asTenant(name)
	must(operator.DeleteTenant(operator.ctx, &pb.DeleteTenantRequest{Name: name}))
	must(operator.CreateTenant(operator.ctx, create))
	fails(t, errOf(c.GetTenant(c.ctx, &pb.GetTenantRequest{Name: name})), codes.Unauthenticated, "TOKEN_INVALID")
}

func TestOnlyTheRightSecretIsToldThatItExpired(t *testing.T) {
	operator := start(t)
	c := operator.as(&pb.Token{Role: pb.Token_PROVISIONER, Ttl: durationpb.New(time.Nanosecond)})
	fails(t, errOf(c.self()), codes.Unauthenticated, "TOKEN_EXPIRED", "expired at")
	fails(t, errOf(connect(t, c.server, c.secret+"0").self()), codes.Unauthenticated, "TOKEN_INVALID")
	equal(t, must(auth.CheckToken(t.Context(), c.server.Store.Store, c.secret)), false)

	list := &pb.ListTokensRequest{Filter: `expire_time < "` + time.Now().Add(time.Hour).Format(time.RFC3339) + `"`}
	equal(t, len(must(operator.ListTokens(operator.ctx, list)).GetTokens()), 1)
}

func TestATenantsTokenCannotOutliveItselfByMintingAnother(t *testing.T) {
	in := func(d time.Duration) *timestamppb.Timestamp {
		return timestamppb.New(time.Now().Add(d).Truncate(time.Second))
	}
	minute, hour, day := in(time.Minute), in(time.Hour), in(24*time.Hour)
	c := start(t).as(&pb.Token{Role: pb.Token_TENANT, Tenant: acme, ExpireTime: hour})
	for asked, want := range map[*timestamppb.Timestamp]*timestamppb.Timestamp{nil: hour, day: hour, minute: minute} {
		equal(t, must(c.as(&pb.Token{Role: pb.Token_TENANT, Tenant: acme, ExpireTime: asked}).self()).GetExpireTime(), want)
	}
}

func TestARepeatedCreateReturnsTheSameSecretToTheSameCaller(t *testing.T) {
	operator := start(t)
	req := &pb.CreateTokenRequest{RequestId: "1", Token: &pb.Token{Role: pb.Token_TENANT, Tenant: acme, Ttl: durationpb.New(time.Hour)}}
	first := must(operator.CreateToken(operator.ctx, req))
	replica := connect(t, operator.server.Replica(t), operator.secret)
	operator.writesNothing(func() { equal(t, must(replica.CreateToken(replica.ctx, req)), first) })

	other, changed := operator.asProvisioner(), proto.CloneOf(req)
	changed.Token.DisplayName = "another"
	for _, token := range []*pb.Token{must(other.CreateToken(other.ctx, req)), must(operator.CreateToken(operator.ctx, changed))} {
		if token.GetName() == first.GetName() {
			t.Errorf("a different request returned %s again", first.GetName())
		}
	}

	must(operator.DeleteToken(operator.ctx, &pb.DeleteTokenRequest{Name: first.GetName()}))
	if must(operator.CreateToken(operator.ctx, req)).GetSecret() == first.GetSecret() {
		t.Error("a repeat brought back a secret that was revoked")
	}
}

func TestWhoSeesWhichTokens(t *testing.T) {
	operator := start(t)
	holders := []*client{operator, operator.asProvisioner(), operator.asProvisioner(), operator.asTenant(globex), operator.asTenant(acme), operator.asTenant(acme)}
	var all []string
	for _, c := range holders {
		all = append(all, must(c.self()).GetName())
	}
	for i, managed := range map[int][]string{0: all, 1: all[3:], 4: all[4:]} {
		c := holders[i]
		equal(t, names(must(c.ListTokens(c.ctx, new(pb.ListTokensRequest))).GetTokens()), slices.Sorted(slices.Values(managed)))
		for _, name := range all {
			for _, err := range []error{
				errOf(c.GetToken(c.ctx, &pb.GetTokenRequest{Name: name})),
				errOf(c.DeleteToken(c.ctx, &pb.DeleteTokenRequest{Name: name, ValidateOnly: true})),
			} {
				if name == all[i] || slices.Contains(managed, name) {
					equal(t, err, nil)
				} else {
					fails(t, err, codes.NotFound, "NOT_FOUND", "there is no token")
				}
			}
		}
	}
}

func TestBadTokensAreRefused(t *testing.T) {
	c := start(t)
	create := func(token *pb.Token) error { return errOf(c.CreateToken(c.ctx, &pb.CreateTokenRequest{Token: token})) }
	c.writesNothing(func() {
		invalid(t, create(&pb.Token{Role: 9, DisplayName: "a\nb"}), "token.role", "token.display_name")
		invalid(t, create(&pb.Token{Role: pb.Token_TENANT, Ttl: durationpb.New(0)}), "token.ttl", "token.tenant")
		invalid(t, create(&pb.Token{Role: pb.Token_TENANT, Tenant: "tenants/-"}), "token.tenant")
		invalid(t, create(&pb.Token{Role: pb.Token_OPERATOR, Tenant: acme, ExpireTime: new(timestamppb.Timestamp)}), "token.expire_time", "token.tenant")
		invalid(t, create(&pb.Token{Role: pb.Token_OPERATOR, ExpireTime: timestamppb.Now(), Ttl: durationpb.New(time.Hour)}), "token.ttl")
		fails(t, create(&pb.Token{Role: pb.Token_TENANT, Tenant: "tenants/nobody"}), codes.NotFound, "NOT_FOUND")
		invalid(t, errOf(c.GetToken(c.ctx, &pb.GetTokenRequest{Name: "tokens/" + c.secret})), "name")
	})

	for range tokendb.MaxPerTenant {
		check(create(&pb.Token{Role: pb.Token_TENANT, Tenant: acme}))
	}
	fails(t, create(&pb.Token{Role: pb.Token_TENANT, Tenant: acme}), codes.ResourceExhausted, "LIMIT_REACHED", "revoke one")
}
