// Package acmeclient speaks ACME (RFC 8555) a request at a time. It never polls, waits or
// tries again: that is for its caller, who keeps the state and knows the CA's limits.
package acmeclient

import (
	"cmp"
	"context"
	"crypto"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/mholt/acmez/v3/acme"
)

// Config says which CA to use, and how.
type Config struct {
	// Directory is the URL of the CA's.
	Directory string
	// Roots sign the CA's own HTTPS certificate. They are the system's if nil.
	Roots *x509.CertPool
	// Email may be empty.
	Email string
	// Binding ties a new account to one that the operator has at the CA, unless it is zero.
	Binding acme.EAB
	// Profile is the kind of certificate to ask for, or empty for the CA's default.
	Profile string
}

// CheckDirectory reports whether text could be the URL of a directory.
func CheckDirectory(text string) error {
	if u, err := url.Parse(text); err != nil || u.Scheme != "https" || u.Host == "" || u.User != nil || len(text) > 512 {
		return errors.New("want the https URL of an ACME directory, such as https://acme-v02.api.letsencrypt.org/directory")
	}
	return nil
}

// A Client talks to one CA. Its errors are of type [*Error], unless a context has ended.
// It is safe for concurrent use.
type Client struct {
	config    Config
	transport *http.Transport
	lib       *acme.Client
}

// New returns a client. It does not contact the CA.
func New(c Config) *Client {
	t := http.DefaultTransport.(*http.Transport).Clone()
	t.TLSClientConfig, t.MaxIdleConnsPerHost = &tls.Config{RootCAs: c.Roots, MinVersion: tls.VersionTLS12}, 32
	return &Client{c, t, &acme.Client{Directory: c.Directory, UserAgent: userAgent, HTTPClient: &http.Client{Transport: transport{t}}}}
}

const userAgent = "shingle"

// Close closes idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// raw is for a reply that is not to be decoded.
var raw *struct{}

// Directory returns the CA's, with a Meta, and fails if it lacks the profile. Only the
// first call that succeeds makes a request.
func (c *Client) Directory(ctx context.Context) (dir acme.Directory, err error) {
	_, err = once(ctx, exchange{}, raw, func(ctx context.Context) (err error) {
		dir, err = c.lib.GetDirectory(ctx)
		return err
	})
	if dir.Meta == nil {
		dir.Meta = new(acme.DirectoryMeta)
	}
	if _, offered := dir.Meta.Profiles[c.config.Profile]; err == nil && c.config.Profile != "" && !offered {
		err = Refusal(&acme.Problem{Detail: fmt.Sprintf("it has no profile %q, only %q", c.config.Profile, slices.Sorted(maps.Keys(dir.Meta.Profiles)))})
	}
	return dir, err
}

// Register creates the account for key, agreeing to the CA's terms, or returns the one that
// it has. If existing is set, it creates none. An account that has been deactivated or revoked
// is refused as unauthorized, whether or not the CA itself says so.
func (c *Client) Register(ctx context.Context, key crypto.Signer, existing bool) (acme.Account, error) {
	var account acme.Account
	r, err := once(ctx, exchange{}, &account, func(ctx context.Context) (err error) {
		want := acme.Account{PrivateKey: key}
		if existing {
			_, err = c.lib.GetAccount(ctx, want)
			return err
		}
		want.TermsOfServiceAgreed = true
		if c.config.Email != "" {
			want.Contact = []string{"mailto:" + c.config.Email}
		}
		if c.config.Binding.KeyID != "" {
			if err := want.SetExternalAccountBinding(ctx, c.lib, c.config.Binding); err != nil {
				return err
			}
		}
		_, err = c.lib.NewAccount(ctx, want)
		return err
	})
	if err != nil {
		return account, err
	}
	if account.Status == acme.StatusDeactivated || account.Status == acme.StatusRevoked {
		return account, Refusal(&acme.Problem{Type: acme.ProblemTypeUnauthorized, Detail: "the account is " + account.Status})
	}
	account.PrivateKey = key
	account.Location, err = location(r)
	return account, err
}

func location(r reply) (string, error) {
	const maxURL = 1024 // as it is stored
	if url := r.header.Get("Location"); url != "" && len(url) <= maxURL && utf8.ValidString(url) {
		return url, nil
	}
	return "", &Error{Detail: "its answer has no usable Location", Uncertain: true}
}

// An Order is the CA's, with its word on when to look again, which may be zero.
type Order struct {
	acme.Order
	RetryAfter time.Time
}

// NewOrder orders a certificate for name, which replaces the leaf given unless that is nil.
// The request is sent by sendBy or not at all, even if the process stands still meanwhile.
func (c *Client) NewOrder(ctx context.Context, account acme.Account, name string, replaces []byte, sendBy time.Time) (o Order, err error) {
	want := acme.Order{Identifiers: []acme.Identifier{{Type: "dns", Value: name}}, Profile: c.config.Profile}
	if replaces != nil {
		want.Replaces, err = certificateID(replaces)
		if err != nil {
			return o, err
		}
	}
	r, err := once(ctx, exchange{sendBy: sendBy}, &o.Order, func(ctx context.Context) error {
		_, err := c.lib.NewOrder(ctx, account, want)
		return err
	})
	if err == nil {
		o.Location, err = location(r)
	}
	return o, err
}

// fetch makes a POST-as-GET request, which is all that the library's GetOrder does.
func fetch[T any](ctx context.Context, c *Client, account acme.Account, url string, result *T) (reply, error) {
	return once(ctx, exchange{}, result, func(ctx context.Context) error {
		_, err := c.lib.GetOrder(ctx, account, acme.Order{Location: url})
		return err
	})
}

// Order returns the order at a URL.
func (c *Client) Order(ctx context.Context, account acme.Account, url string) (o Order, err error) {
	r, err := fetch(ctx, c, account, url, &o.Order)
	o.Location, o.RetryAfter = url, r.retryAfter
	return o, err
}

// FindOrder looks for an order for name that can still be finalized, among the latest
// that the CA lists for the account. Its Location is empty if there is none.
func (c *Client) FindOrder(ctx context.Context, account acme.Account, name string) (Order, error) {
	const maxPages, maxOrders = 32, 64
	var urls []string
	for page, n := account.Orders, 0; page != "" && n < maxPages; n++ {
		var list struct{ Orders []string }
		r, err := fetch(ctx, c, account, page, &list)
		if e, ok := errors.AsType[*Error](err); ok && e.Final() {
			break // many CAs name a list that they do not keep
		} else if err != nil {
			return Order{}, err
		}
		urls, page = append(urls, list.Orders...), cmp.Or(links(r.header, "next")...)
	}
	for _, url := range slices.Backward(urls[max(len(urls)-maxOrders, 0):]) {
		o, err := c.Order(ctx, account, url)
		if e, ok := errors.AsType[*Error](err); err != nil && (!ok || !e.Final()) {
			return Order{}, err
		}
		if len(o.Identifiers) == 1 && o.Identifiers[0].Value == name && (o.Status == acme.StatusPending || o.Status == acme.StatusReady) {
			return o, nil
		}
	}
	return Order{}, nil
}

// links returns the targets of a reply's links that have a relation, which may be quoted or not (RFC 8288).
func links(h http.Header, relation string) (urls []string) {
	for link := range strings.SplitSeq(strings.Join(h.Values("Link"), ","), ",") {
		if target, params, _ := strings.Cut(link, ">"); strings.Contains(strings.ReplaceAll(params, `"`, ""), "rel="+relation) {
			urls = append(urls, strings.TrimLeft(target, " <"))
		}
	}
	return urls
}

// Authorization returns the one at a URL, with its challenges' key authorizations, and when
// the CA would have it looked at again.
func (c *Client) Authorization(ctx context.Context, account acme.Account, url string) (a acme.Authorization, retryAfter time.Time, err error) {
	r, err := once(ctx, exchange{}, raw, func(ctx context.Context) (err error) {
		a, err = c.lib.GetAuthorization(ctx, account, url)
		return err
	})
	return a, r.retryAfter, err
}

// Accept asks the CA to validate a challenge.
func (c *Client) Accept(ctx context.Context, account acme.Account, challenge acme.Challenge) error {
	_, err := once(ctx, exchange{}, raw, func(ctx context.Context) error {
		_, err := c.lib.InitiateChallenge(ctx, account, challenge)
		return err
	})
	return err
}

// Finalize asks for the certificate of an order for name that is ready, with key.
func (c *Client) Finalize(ctx context.Context, account acme.Account, ready Order, name string, key crypto.Signer) (o Order, err error) {
	r, err := once(ctx, exchange{}, &o.Order, func(ctx context.Context) error {
		csr, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{DNSNames: []string{name}}, key)
		if err == nil {
			_, err = c.lib.FinalizeOrder(ctx, account, acme.Order{Finalize: ready.Finalize, Location: ready.Location}, csr)
		}
		return err
	})
	o.Location, o.RetryAfter = ready.Location, r.retryAfter
	return o, err
}

// Certificate returns the chain at a URL, as PEM, and the URLs of other chains for the same leaf.
func (c *Client) Certificate(ctx context.Context, account acme.Account, url string) (chain []byte, alternates []string, err error) {
	const maxAlternates = 8
	r, err := fetch(ctx, c, account, url, raw)
	alternates = links(r.header, "alternate")
	return r.body, alternates[:min(len(alternates), maxAlternates)], err
}

// Revoke has a leaf revoked for a reason of RFC 5280's, unless it has been. The request is signed by
// an account, or by the leaf's own key if signer has no Location.
func (c *Client) Revoke(ctx context.Context, signer acme.Account, leaf []byte, reason int) error {
	_, err := once(ctx, exchange{}, raw, func(ctx context.Context) error {
		return c.lib.RevokeCertificate(ctx, signer, &x509.Certificate{Raw: leaf}, signer.PrivateKey, reason)
	})
	if e, ok := errors.AsType[*Error](err); ok && e.Type == acme.ProblemTypeAlreadyRevoked {
		return nil
	}
	return err
}

// RenewalInfo is when a CA suggests that a certificate be renewed, and when to ask again. Any
// of it may be zero.
type RenewalInfo struct{ Start, End, RetryAfter time.Time }

// RenewalInfo returns the CA's for a leaf (RFC 9773), which is zero if it gives none.
func (c *Client) RenewalInfo(ctx context.Context, leaf []byte) (RenewalInfo, error) {
	dir, err := c.Directory(ctx)
	if err != nil || dir.RenewalInfo == "" {
		return RenewalInfo{}, err
	}
	id, err := certificateID(leaf)
	if err != nil {
		return RenewalInfo{}, err
	}
	var info acme.RenewalInfo
	r, err := once(ctx, exchange{get: true}, &info, func(ctx context.Context) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(dir.RenewalInfo, "/")+"/"+id, nil)
		if err != nil {
			return err
		}
		req.Header.Set("User-Agent", userAgent)
		resp, err := c.lib.HTTPClient.Do(req)
		if err != nil {
			return err
		}
		return resp.Body.Close()
	})
	return RenewalInfo{info.SuggestedWindow.Start, info.SuggestedWindow.End, r.retryAfter}, err
}

func certificateID(der []byte) (id string, err error) {
	leaf, err := x509.ParseCertificate(der)
	if err == nil {
		id, err = acme.ARIUniqueIdentifier(leaf)
	}
	if err != nil {
		return "", Refusal(&acme.Problem{Detail: "the old certificate cannot be named: " + err.Error()})
	}
	return id, nil
}
