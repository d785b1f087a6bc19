package admin_test

import (
	"slices"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/store/tokendb"
)

func (c *client) revoke(name string) (*pb.Token, error) {
	return c.DeleteToken(c.ctx, &pb.DeleteTokenRequest{Name: name})
}

// working reports which of some clients' tokens still work.
func working(clients ...*client) (works []bool) {
	for _, c := range clients {
		works = append(works, errOf(c.self()) == nil)
	}
	return works
}

func sorted(names ...string) []string { return slices.Sorted(slices.Values(names)) }

func TestATenantsTokensFallWithTheOneThatMadeThem(t *testing.T) {
	t.Parallel()
	operator := start(t)
	root, sibling := operator.asTenant(acme), operator.asTenant(acme)
	child := root.asTenant(acme)
	grandchild := child.asTenant(acme)
	equal(t, must(grandchild.self()).GetCreator(), child.tokenName())
	equal(t, must(root.self()).GetCreator(), "platform")
	equal(t, must(operator.GetToken(operator.ctx, &pb.GetTokenRequest{Name: root.tokenName()})).GetCreator(), operator.tokenName())
	for range tokendb.MaxPerTenant - 4 { // as many as a tenant can have
		must(child.CreateToken(child.ctx, &pb.CreateTokenRequest{Token: &pb.Token{Role: pb.Token_TENANT, Tenant: acme}}))
	}

	w := grandchild.watchFromNow()
	equal(t, must(sibling.revoke(root.tokenName())).GetDescendantCount(), tokendb.MaxPerTenant-2)
	equal(t, working(root, child, grandchild, sibling), []bool{false, false, false, true})
	equal(t, len(must(sibling.ListTokens(sibling.ctx, new(pb.ListTokensRequest))).GetTokens()), 1)
	fails(t, errOf(w.take(2)), codes.Unauthenticated, "TOKEN_INVALID")
}

func TestRevokingThePlatformsTokenListsItsDescendantsAndCanTakeThem(t *testing.T) {
	t.Parallel()
	operator := start(t)
	leaked, bystander := operator.as(&pb.Token{Role: pb.Token_OPERATOR}), operator.asTenant(acme)
	between := leaked.asProvisioner()
	first, second := between.asTenant(acme), leaked.asTenant(globex)
	name, want := leaked.tokenName(), sorted(first.tokenName(), second.tokenName())
	must(between.revoke("tokens/self")) // which hides nothing

	all := &pb.DeleteTokenRequest{Name: name, Cascade: true, AllowMissing: true, ValidateOnly: true}
	operator.writesNothing(func() { equal(t, sorted(must(operator.DeleteToken(operator.ctx, all)).GetDescendants()...), want) })
	equal(t, sorted(must(operator.revoke(name)).GetDescendants()...), want)
	all.ValidateOnly = false
	equal(t, must(first.DeleteToken(first.ctx, all)), new(pb.Token))
	equal(t, working(leaked, first, second), []bool{false, true, true})

	equal(t, sorted(must(operator.DeleteToken(operator.ctx, all)).GetDescendants()...), want)
	equal(t, working(first, second, bystander, operator), []bool{false, false, true, true})
}

func TestATokenThatIsBeingRevokedLeavesNoChildBehind(t *testing.T) {
	t.Parallel()
	operator := start(t)
	replica := operator.server.Replica(t)
	for _, token := range []*pb.Token{{Role: pb.Token_TENANT, Tenant: acme}, {Role: pb.Token_OPERATOR}} {
		leaked := connect(t, replica, operator.as(token).secret)
		name, busy := leaked.tokenName(), make(chan struct{})
		var group sync.WaitGroup
		group.Go(func() {
			for n := 0; n < 50 && errOf(leaked.CreateToken(leaked.ctx, &pb.CreateTokenRequest{Token: token})) == nil; n++ {
				if n == 0 {
					close(busy)
				}
			}
		})
		<-busy
		must(operator.DeleteToken(operator.ctx, &pb.DeleteTokenRequest{Name: name, Cascade: true}))
		group.Wait()
		equal(t, names(must(operator.ListTokens(operator.ctx, new(pb.ListTokensRequest))).GetTokens()), []string{operator.tokenName()})
	}
}

func TestATokenCanReplaceItselfForEverButChainsThatWorkAreBounded(t *testing.T) {
	t.Parallel()
	root, role := start(t), &pb.Token{Role: pb.Token_OPERATOR}
	c := root.as(role)
	for range 20 {
		next := c.as(role)
		must(c.revoke("tokens/self"))
		c = next
	}
	for range 15 {
		c = c.as(role)
	}
	fails(t, errOf(c.CreateToken(c.ctx, &pb.CreateTokenRequest{Token: role})), codes.ResourceExhausted, "LIMIT_REACHED", "older one")
	equal(t, must(root.revoke("tokens/self")).GetDescendantCount(), 16)
}

func TestNeitherASuspensionNorARateStopsARevocation(t *testing.T) {
	t.Parallel()
	operator := start(t, new(admintest.Clock).Attach)
	operator.limit("writes-per-minute=1,calls-per-minute=20")
	owner := operator.asTenant(acme)
	thieves := []*client{operator.asTenant(acme), operator.asTenant(acme), operator.asTenant(acme)}
	stolen := []string{thieves[0].tokenName(), thieves[1].tokenName(), thieves[2].tokenName()}

	must(thieves[0].editTenant(&pb.Tenant{Name: acme, DisplayName: "one"}))
	exhausted(t, errOf(thieves[0].editTenant(&pb.Tenant{Name: acme, DisplayName: "two"})), "RATE_LIMITED", "writes_per_minute")
	must(owner.revoke(stolen[0]))

	must(operator.editTenant(&pb.Tenant{Name: acme, Suspended: true}))
	must(owner.revoke(stolen[1]))

	var err error
	for nothing := (&pb.DeleteTokenRequest{Name: stolen[0], AllowMissing: true}); err == nil; {
		_, err = thieves[2].DeleteToken(thieves[2].ctx, nothing)
	}
	exhausted(t, err, "RATE_LIMITED", "calls_per_minute")
	check(owner.rest("DELETE /v1/"+stolen[2], "").err())
	must(owner.revoke("tokens/self"))
	equal(t, len(must(operator.ListTokens(operator.ctx, &pb.ListTokensRequest{Filter: "tenant:*"})).GetTokens()), 0)
}
