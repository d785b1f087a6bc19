package sso

import (
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/testkit/oidctest"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/eventlog"
	"github.com/shingle-proxy/shingle/store/storetest"
	"github.com/shingle-proxy/shingle/store/tokendb"
)

const ann = "ann@platform.example"

type claimSet = oidctest.Claims

// A rig is a service, its store and its provider.
type rig struct {
	*Service
	t    *testing.T
	etcd *storetest.Fixture
	idp  *oidctest.Provider
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{t: t, etcd: storetest.New(t), idp: oidctest.New(t)}
	r.Service = New(Config{
		Issuer: r.idp.Issuer, ClientID: r.idp.ClientID, ClientSecret: r.idp.ClientSecret, ConsoleURL: "https://shingle.example.net",
		Roles: Roles{"sre": pb.Token_OPERATOR, "billing": pb.Token_PROVISIONER, "support": pb.Token_VIEWER},
	}, r.etcd.Store, slog.New(slog.NewTextHandler(t.Output(), nil)))
	return r
}

// replica returns a rig whose service is another process's, and may have other settings.
func (r *rig) replica(edit func(*Config)) *rig {
	other, config := *r, r.config
	edit(&config)
	other.Service = New(config, r.etcd.Replica(), r.log)
	return &other
}

// visit begins a sign-in, and goes to the provider.
func (r *rig) visit() (state string, callback url.Values) {
	r.t.Helper()
	request, end := context.WithCancel(r.t.Context()) // on which nothing that is kept may depend
	defer end()
	authorizeURL, state, err := r.Begin(request)
	if err != nil {
		r.t.Fatal(err)
	}
	return state, r.idp.Authorize(authorizeURL)
}

func (r *rig) finish(state string, callback url.Values) (*model.Token, error) {
	secret, err := r.Finish(r.t.Context(), state, callback)
	if err != nil {
		return nil, err
	}
	t, _, err := auth.Authenticate(r.t.Context(), r.store, secret)
	return t, err
}

func (r *rig) signIn(email string, groups ...string) *model.Token {
	r.t.Helper()
	r.idp.Next(email, groups...)
	t, err := r.finish(r.visit())
	if err != nil {
		r.t.Fatal(err)
	}
	return t
}

// stored returns the person of each token in the store, by its id.
func (r *rig) stored() map[string]string {
	people := make(map[string]string)
	r.etcd.Write(r.t, func(tx *store.Tx) error {
		list, err := tokendb.List(tx, nil, "", 100)
		for _, t := range list {
			people[t.Record.GetId()] = t.Record.GetPerson()
		}
		return err
	})
	return people
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func outcome(t *model.Token, err error) string {
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(t.GetPerson(), " ", t.GetRole())
}

func TestASignInGivesAShortLivedTokenOnAnyShardAndLeavesAnEvent(t *testing.T) {
	r := newRig(t)
	r.idp.Next(ann, "support")
	start := time.Now()
	token, err := r.replica(func(*Config) {}).finish(r.visit())
	equal(t, outcome(token, err), ann+" VIEWER")
	if expiry := time.UnixMilli(token.GetExpireUnixMilli() + 1); expiry.Before(start.Add(8*time.Hour)) || expiry.After(time.Now().Add(8*time.Hour+time.Second)) {
		t.Errorf("the token expires at %v", expiry)
	}
	r.etcd.Write(t, func(tx *store.Tx) error {
		page, err := eventlog.Read(tx, eventlog.Cursor{})
		e := page.Events[len(page.Events)-1]
		equal(t, []string{e.GetAction().String(), e.GetResources()[0], e.Author, e.Person}, []string{"CREATED", "tokens/" + token.GetId(), token.GetId(), ann})
		return err
	})
}

func TestTheProviderIsSentAChallengeAndNeverItsVerifier(t *testing.T) {
	r := newRig(t)
	for claim, scope := range map[string]string{"groups": "openid email profile groups", "roles": "openid email profile", "email": "openid email profile"} {
		authorizeURL, state, err := r.replica(func(c *Config) { c.GroupsClaim = claim }).Begin(t.Context())
		u, _ := url.Parse(authorizeURL)
		a, _ := parseAttempt(state)
		if err != nil || strings.Contains(authorizeURL, a.verifier) {
			t.Fatalf("got %s and error %v", authorizeURL, err)
		}
		q := u.Query()
		equal(t, []string{q.Get("scope"), q.Get("code_challenge_method"), q.Get("redirect_uri")}, []string{scope, "S256", "https://shingle.example.net/console/sso/callback"})
	}
}

func TestClaimsDecideWhoSomeoneIsAndTheirRole(t *testing.T) {
	r := newRig(t)
	sre := []string{"sre"}
	for _, tt := range []struct {
		name     string
		id, info claimSet
		want     string
	}{
		{"the highest role", claimSet{"email": ann, "groups": []string{"support", "sre", "billing"}}, nil, ann + " OPERATOR"},
		{"a provisioner above a viewer", claimSet{"email": ann, "groups": []string{"support", "billing", "other"}}, nil, ann + " PROVISIONER"},
		{"one group as a string", claimSet{"email": ann, "groups": "support"}, nil, ann + " VIEWER"},
		{"claims only at UserInfo", nil, claimSet{"email": ann, "groups": sre}, ann + " OPERATOR"},
		{"no address", claimSet{"preferred_username": "ann", "groups": sre}, nil, "ann OPERATOR"},
		{"an address that is not verified", claimSet{"email": ann, "email_verified": false, "preferred_username": ann, "groups": sre}, nil, "u1 OPERATOR"},
		{"the same in quotes", claimSet{"email": ann, "email_verified": "false", "groups": sre}, nil, "u1 OPERATOR"},
		{"a name for a terminal", claimSet{"email": "\x1b[2Jann\n", "groups": sre}, nil, "\ufffd[2Jann\ufffd OPERATOR"},
		{"no group with a role", claimSet{"email": ann, "groups": []string{"SRE", "sales"}}, nil, "None of the groups of " + ann + " has a role in Shingle. Ask the operator for access."},
		{"no groups", claimSet{"email": ann}, nil, "Your identity provider named no groups for " + ann + ` in the claim "groups", so you have no role in Shingle. Ask the operator for access.`},
		{"another's UserInfo", nil, claimSet{"sub": "u2", "groups": sre}, string(errUnconfirmed)},
		{"another client's token", claimSet{"aud": "other", "groups": sre}, nil, string(errUnconfirmed)},
		{"another issuer's token", claimSet{"iss": "https://other.example.net", "groups": sre}, nil, string(errUnconfirmed)},
		{"another sign-in's token", claimSet{"nonce": "other", "groups": sre}, nil, string(errUnconfirmed)},
		{"an expired token", claimSet{"exp": 1, "groups": sre}, nil, string(errUnconfirmed)},
	} {
		r.idp.NextUser(oidctest.User{Subject: "u1", IDToken: tt.id, UserInfo: tt.info})
		if got := outcome(r.finish(r.visit())); got != tt.want {
			t.Errorf("with %s: got %q, want %q", tt.name, got, tt.want)
		}
	}
}

func TestAnAddressServesAsAGroupOnlyIfItIsVerified(t *testing.T) {
	r := newRig(t).replica(func(c *Config) { c.GroupsClaim, c.Roles = "email", Roles{ann: pb.Token_OPERATOR} })
	equal(t, r.signIn(ann).GetRole(), pb.Token_OPERATOR)
	r.idp.NextUser(oidctest.User{Subject: "u2", IDToken: claimSet{"email": ann, "email_verified": false}})
	if got := outcome(r.finish(r.visit())); !strings.Contains(got, "named no groups for u2") {
		t.Errorf("got %q", got)
	}
}

func TestACallbackIsGoodOnceAndOnlyForTheBrowserThatBeganIt(t *testing.T) {
	r := newRig(t)
	visit := func() (string, url.Values) { r.idp.Next(ann, "sre"); return r.visit() }
	mine, callback := visit()
	_, theirs := visit()
	equal(t, outcome(r.finish(mine, theirs)), string(errStale))
	equal(t, outcome(r.finish("", url.Values{"code": theirs["code"]})), string(errStale))
	equal(t, outcome(r.finish(mine, url.Values{"code": theirs["code"], "state": callback["state"]})), string(errUnconfirmed))
	equal(t, outcome(r.finish(mine, url.Values{"error": {"access_denied"}, "error_description": {"not assigned"}, "state": callback["state"]})),
		"Your identity provider refused the sign-in, and said: not assigned")
	equal(t, outcome(r.replica(func(c *Config) { c.ClientSecret = "wrong" }).finish(visit())), string(errUnconfirmed))
	late := r.replica(func(*Config) {})
	late.now = func() time.Time { return time.Now().Add(attemptLife + time.Second) }
	equal(t, outcome(late.finish(mine, callback)), string(errStale))
	equal(t, len(r.stored()), 0)

	equal(t, outcome(r.finish(mine, callback)), ann+" OPERATOR")
	equal(t, outcome(r.finish(mine, callback)), string(errUnconfirmed))
}

func TestSignInsResumeWhenTheProviderIsBack(t *testing.T) {
	r := newRig(t)
	r.idp.SetDown(true)
	_, _, err := r.Begin(t.Context())
	equal(t, outcome(nil, err), string(errUnreachable))

	r.idp.SetDown(false)
	r.idp.Next(ann, "sre")
	state, callback := r.visit()
	r.idp.SetDown(true)
	equal(t, outcome(r.finish(state, callback)), string(errUnreachable))

	r.idp.SetDown(false)
	equal(t, outcome(r.finish(state, callback)), ann+" OPERATOR")
}

func TestSessionsDoNotPileUp(t *testing.T) {
	const bob = "bob@platform.example"
	r := newRig(t)
	expired := &model.Token{Role: pb.Token_PROVISIONER, ExpireUnixMilli: 1} // and no person's, so it stays
	auth.Issue(expired)
	r.etcd.Write(t, func(tx *store.Tx) error { return tokendb.Create(tx, expired) })
	bobs, first := r.signIn(bob, "support"), r.signIn(ann, "sre")
	for range maxSessions {
		r.signIn(ann, "sre")
	}
	people := r.stored()
	equal(t, len(people), maxSessions+2)
	equal(t, []string{people[bobs.GetId()], people[first.GetId()]}, []string{bob, ""})

	r.now = func() time.Time { return time.Now().Add(DefaultSession) }
	last := r.signIn(bob, "support")
	equal(t, r.stored(), map[string]string{expired.GetId(): "", last.GetId(): bob})
}
