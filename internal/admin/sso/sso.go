// Package sso signs the platform's staff in by OpenID Connect, and gives each a short-lived token.
//
// It keeps nothing between [Service.Begin] and [Service.Finish], so one shard can finish what
// another began. From then on the person's token is like any other, and needs no provider.
package sso

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/store"
)

// CallbackPath is where, on the console's server, the provider sends people back to.
const CallbackPath = "/console/sso/callback"

// The defaults of a [Config].
const (
	DefaultGroupsClaim = "groups"
	DefaultSession     = 8 * time.Hour
)

// Config says who the provider is, and what its people may do.
type Config struct {
	Issuer   string
	ClientID string
	// ClientSecret is empty for a public client, which has only PKCE.
	ClientSecret string
	// ConsoleURL is the scheme and host at which browsers reach the console.
	ConsoleURL  string
	GroupsClaim string
	Roles       Roles
	// Session is how long a person's token lasts.
	Session time.Duration
}

// A Service signs people in. Its errors are sentences for the person, and their causes go to the
// log. It is safe for concurrent use.
type Service struct {
	config   Config
	store    *store.Store
	log      *slog.Logger
	provider *provider
	now      func() time.Time
}

// New returns a service. It does not ask the provider until someone signs in.
func New(c Config, s *store.Store, log *slog.Logger) *Service {
	c.GroupsClaim, c.Session = cmp.Or(c.GroupsClaim, DefaultGroupsClaim), cmp.Or(c.Session, DefaultSession)
	return &Service{config: c, store: s, log: log, provider: newProvider(c), now: time.Now}
}

// A Refusal is why someone cannot sign in, in words for them.
type Refusal string

func (r Refusal) Error() string { return string(r) }

const (
	errStale       Refusal = "This sign-in took too long, or was begun in another browser or tab. Start again."
	errUnreachable Refusal = "Your identity provider cannot be reached. Try again shortly, or sign in with a token."
	errUnconfirmed Refusal = "Your identity provider did not confirm the sign-in. Start again. If that fails too, the operator finds the cause in Shingle's log."
	errStore       Refusal = "Shingle could not store your session. Try again shortly."
)

// Begin returns where to send a browser, and the state that [Service.Finish] needs. The state is
// a secret: keep it with that browser, where no script can read or change it.
func (s *Service) Begin(ctx context.Context) (authorizeURL, state string, err error) {
	p, err := s.provider.discover(ctx)
	if err != nil {
		return "", "", s.failed(ctx, errUnreachable, err)
	}
	a := newAttempt(s.now())
	return p.oauth.AuthCodeURL(a.state, oidc.Nonce(a.nonce), oauth2.S256ChallengeOption(a.verifier)), a.String(), nil
}

// Finish takes the query with which the provider sent the browser back, and returns the secret
// of a new token for the person.
func (s *Service) Finish(ctx context.Context, state string, callback url.Values) (secret string, err error) {
	a, ok := parseAttempt(state)
	if !ok || s.now().After(a.expiry) || subtle.ConstantTimeCompare([]byte(a.state), []byte(callback.Get("state"))) != 1 {
		return "", errStale
	}
	if code := callback.Get("error"); code != "" {
		why := textutil.Clip(textutil.Scrub(cmp.Or(callback.Get("error_description"), code)), 300)
		return "", Refusal(fmt.Sprintf("Your identity provider refused the sign-in, and said: %s", why))
	}
	who, err := s.provider.identify(ctx, a, callback.Get("code"))
	if _, down := errors.AsType[*url.Error](err); down {
		return "", s.failed(ctx, errUnreachable, err)
	} else if err != nil {
		return "", s.failed(ctx, errUnconfirmed, err)
	}
	role, ok := s.config.Roles.highest(who.groups)
	if !ok {
		s.log.InfoContext(ctx, "sign-in refused, as no group has a role", "person", who.name, "groups", who.groups[:min(len(who.groups), 50)])
		return "", s.noRole(who)
	}
	secret, err = s.startSession(ctx, who, role)
	if err != nil {
		return "", s.failed(ctx, errStore, err)
	}
	return secret, nil
}

func (s *Service) noRole(who person) Refusal {
	if len(who.groups) == 0 {
		return Refusal(fmt.Sprintf("Your identity provider named no groups for %s in the claim %q, so you have no role in Shingle. Ask the operator for access.", who.name, s.config.GroupsClaim))
	}
	return Refusal(fmt.Sprintf("None of the groups of %s has a role in Shingle. Ask the operator for access.", who.name))
}

// failed logs a cause, which can name addresses and quote the provider, and returns r.
func (s *Service) failed(ctx context.Context, r Refusal, cause error) error {
	s.log.WarnContext(ctx, "sign-in by OpenID Connect failed", "issuer", s.config.Issuer, "error", textutil.Scrub(cause.Error()))
	return r
}
