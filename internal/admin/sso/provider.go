package sso

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
)

const (
	// requestTimeout includes the wait for a connection.
	requestTimeout = 10 * time.Second
	// maxConnections bounds what strangers, who can all begin a sign-in, make a shard ask of the provider at once.
	maxConnections = 16
)

// A provider is the client of one issuer.
type provider struct {
	config Config
	client *http.Client
	found  atomic.Pointer[discovery]
}

// A discovery is what the issuer's own document says of it.
type discovery struct {
	*oidc.Provider
	oauth oauth2.Config
}

func newProvider(c Config) *provider {
	// Sign-ins are too rare for a connection to be worth keeping.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, MaxConnsPerHost: maxConnections, DisableKeepAlives: true}
	return &provider{config: c, client: &http.Client{Transport: transport, Timeout: requestTimeout}}
}

// discover asks the issuer until it has once answered. Its signing keys are fetched again whenever
// a token has an unknown one.
func (p *provider) discover(ctx context.Context) (*discovery, error) {
	if d := p.found.Load(); d != nil {
		return d, nil
	}
	issuer, err := oidc.NewProvider(oidc.ClientContext(ctx, p.client), p.config.Issuer)
	if err != nil {
		return nil, fmt.Errorf("read the discovery document: %w", err)
	}
	var offered struct {
		Scopes []string `json:"scopes_supported"`
	}
	if err := issuer.Claims(&offered); err != nil {
		return nil, fmt.Errorf("read the discovery document: %w", err)
	}
	// No standard has a scope for groups. Some providers give them only for one that is named
	// as the claim is, and others refuse a scope that they do not know.
	scopes := []string{oidc.ScopeOpenID, "email", "profile"}
	if claim := p.config.GroupsClaim; slices.Contains(offered.Scopes, claim) && !slices.Contains(scopes, claim) {
		scopes = append(scopes, claim)
	}
	d := &discovery{issuer, oauth2.Config{
		ClientID: p.config.ClientID, ClientSecret: p.config.ClientSecret,
		Endpoint: issuer.Endpoint(), RedirectURL: p.config.ConsoleURL + CallbackPath, Scopes: scopes,
	}}
	p.found.Store(d)
	return d, nil
}

// identify returns the person to whom the provider gave a code during a.
func (p *provider) identify(ctx context.Context, a attempt, code string) (person, error) {
	d, err := p.discover(ctx)
	if err != nil {
		return person{}, err
	}
	ctx = oidc.ClientContext(ctx, p.client)
	grant, err := d.oauth.Exchange(ctx, code, oauth2.VerifierOption(a.verifier))
	if err != nil {
		return person{}, fmt.Errorf("redeem the code: %w", err)
	}
	raw, _ := grant.Extra("id_token").(string)
	id, err := d.Verifier(&oidc.Config{ClientID: p.config.ClientID}).Verify(ctx, raw)
	switch {
	case err != nil:
		return person{}, fmt.Errorf("verify the ID token: %w", err)
	case id.Nonce != a.nonce:
		return person{}, errors.New("the ID token has another sign-in's nonce")
	case id.Subject == "":
		return person{}, errors.New("the ID token has no subject")
	}
	var said claims
	if err := id.Claims(&said); err != nil {
		return person{}, fmt.Errorf("read the ID token: %w", err)
	}
	// In this flow a provider may keep the claims of a scope for its UserInfo endpoint (OpenID Connect Core, 5.4).
	if said[p.config.GroupsClaim] == nil && d.UserInfoEndpoint() != "" {
		more, err := d.userInfo(ctx, grant, id.Subject)
		if err != nil {
			return person{}, fmt.Errorf("ask UserInfo for the claim %q, which the ID token lacks: %w", p.config.GroupsClaim, err)
		}
		maps.Copy(said, more)
	}
	return said.person(id.Subject, p.config.GroupsClaim), nil
}

func (d *discovery) userInfo(ctx context.Context, grant *oauth2.Token, subject string) (said claims, err error) {
	info, err := d.UserInfo(ctx, oauth2.StaticTokenSource(grant))
	if err != nil {
		return nil, err
	}
	if info.Subject != subject {
		return nil, errors.New("the answer is about another subject")
	}
	err = info.Claims(&said)
	return said, err
}
