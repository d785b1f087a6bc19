// Package oidctest gives tests an OpenID Connect provider on loopback. It shows no form: whoever
// is sent to it comes straight back, as the person that the test has chosen.
package oidctest

import (
	"encoding/json"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/golang-jwt/jwt/v5"
	"github.com/oauth2-proxy/mockoidc"
)

// A Provider has one client. It ends with the test.
type Provider struct {
	Issuer, ClientID, ClientSecret string

	tb   testing.TB
	mock *mockoidc.MockOIDC
	mu   sync.Mutex // held during each request, as the mock does not lock its sessions
	down bool
}

// New starts a provider.
func New(tb testing.TB) *Provider {
	tb.Helper()
	mock, err := mockoidc.NewServer(nil)
	if err != nil {
		tb.Fatal(err)
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	p := &Provider{ClientID: mock.ClientID, ClientSecret: mock.ClientSecret, tb: tb, mock: mock}
	_ = mock.AddMiddleware(p.guard) // these two fail only once it has started
	_ = mock.Start(l, nil)
	tb.Cleanup(func() { mock.Server.Close() })
	p.Issuer = mock.Issuer()
	return p
}

func (p *Provider) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.down {
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, r)
	})
}

// SetDown has the provider hang up on every request, or stop doing so.
func (p *Provider) SetDown(down bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down = down
}

// Flags returns those that make a server the provider's client. The groups operators,
// provisioners and viewers have the roles that they are named for.
func (p *Provider) Flags(consoleURL string) []string {
	p.tb.Helper()
	file := filepath.Join(p.tb.TempDir(), "client-secret")
	if err := os.WriteFile(file, []byte(p.ClientSecret+"\n"), 0o600); err != nil {
		p.tb.Fatal(err)
	}
	return []string{
		"--console-url", consoleURL, "--oidc-issuer", p.Issuer, "--oidc-client-id", p.ClientID, "--oidc-client-secret-file", file,
		"--oidc-roles", "operators=operator,provisioners=provisioner,viewers=viewer",
	}
}

// Next chooses who signs in next. Each call is good for one sign-in.
func (p *Provider) Next(email string, groups ...string) {
	p.NextUser(User{Subject: "id-" + email, IDToken: Claims{"email": email, "email_verified": true, "groups": groups}})
}

// NextUser is [Provider.Next] for a test that chooses every claim.
func (p *Provider) NextUser(u User) { p.mock.QueueUser(u) }

// Authorize plays a browser that is sent to the provider, and returns the query that it comes back with.
func (p *Provider) Authorize(authorizeURL string) url.Values {
	p.tb.Helper()
	req, err := http.NewRequestWithContext(p.tb.Context(), http.MethodGet, authorizeURL, nil)
	if err != nil {
		p.tb.Fatal(err)
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		p.tb.Fatal(err)
	}
	defer resp.Body.Close()
	callback, err := resp.Location()
	if err != nil {
		p.tb.Fatalf("the provider answered %s: %v", resp.Status, err)
	}
	return callback.Query()
}

// Claims are members of a JSON object.
type Claims = jwt.MapClaims

// A User has claims that are added to the standard ones, or take their place.
type User struct {
	Subject           string
	IDToken, UserInfo Claims
}

// ID implements [mockoidc.User].
func (u User) ID() string { return u.Subject }

// Userinfo implements [mockoidc.User].
func (u User) Userinfo([]string) ([]byte, error) {
	all := Claims{"sub": u.Subject}
	maps.Copy(all, u.UserInfo)
	return json.Marshal(all)
}

// Claims implements [mockoidc.User].
func (u User) Claims(_ []string, standard *mockoidc.IDTokenClaims) (jwt.Claims, error) {
	all := Claims{"iss": standard.Issuer, "sub": u.Subject, "aud": standard.Audience, "iat": standard.IssuedAt, "exp": standard.ExpiresAt, "nonce": standard.Nonce}
	maps.Copy(all, u.IDToken)
	return all, nil
}
