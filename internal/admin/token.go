package admin

import (
	"context"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/admin/filter"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/tenantdb"
	"github.com/shingle-proxy/shingle/store/tokendb"
)

var tokenFields = []filter.Field{{Path: "role"}, nameField("tenant"), {Path: "display_name"}, {Path: "creator"}, {Path: "person"}, {Path: "create_time"}, {Path: "expire_time"}}

type tokenService struct {
	shinglev1.UnimplementedTokenServiceServer
}

func (tokenService) CreateToken(ctx context.Context, req *shinglev1.CreateTokenRequest) (*shinglev1.Token, error) {
	c := callOf(ctx)
	t, digest := checkToken(c, req.GetToken()), c.check.Digest("", req)
	var m *shinglev1.Token
	err := c.work.Write(req.GetValidateOnly(), func(tx *store.Tx) (err error) {
		m, err = mintToken(c, tx, t, digest)
		return err
	})
	if err == nil && req.GetValidateOnly() {
		m.Secret = ""
	}
	return m, err
}

func checkToken(c *call, want *shinglev1.Token) *model.Token {
	t := &model.Token{Role: want.GetRole(), DisplayName: want.GetDisplayName(), ExpireUnixMilli: checkExpiry(c, want)}
	switch t.GetRole() {
	case shinglev1.Token_TENANT:
		t.Tenant = c.check.TenantName("token.tenant", want.GetTenant())
	case shinglev1.Token_OPERATOR, shinglev1.Token_PROVISIONER, shinglev1.Token_VIEWER:
		if want.GetTenant() != "" {
			c.check.Invalid("token.tenant", "is only for the role TENANT")
		}
	default:
		c.check.Invalid("token.role", "must be OPERATOR, PROVISIONER, VIEWER or TENANT")
	}
	c.check.Text("token.display_name", t.GetDisplayName(), request.MaxDisplayName)
	return t
}

// checkExpiry returns when a new token expires, or 0 for never.
func checkExpiry(c *call, want *shinglev1.Token) (unixMilli int64) {
	switch at, ttl := want.GetExpireTime(), want.GetTtl(); {
	case at != nil && ttl != nil:
		c.check.Invalid("token.ttl", "takes the place of expire_time; set only one of them")
	case at != nil && (!at.IsValid() || !at.AsTime().After(time.Now())):
		c.check.Invalid("token.expire_time", "must be a time in the future")
	case ttl != nil && (!ttl.IsValid() || ttl.AsDuration() <= 0):
		c.check.Invalid("token.ttl", `must be a positive duration, such as "3600s"`)
	case at != nil:
		unixMilli = at.AsTime().UnixMilli()
	case ttl != nil:
		unixMilli = time.Now().Add(ttl.AsDuration()).UnixMilli()
	}
	if limit := c.caller.GetExpireUnixMilli(); c.caller.Confined() && limit != 0 && (unixMilli == 0 || unixMilli > limit) {
		return limit
	}
	return unixMilli
}

// mintToken gives t an id and a secret, and writes it. If there is a digest the id
// follows from that and the caller, so a repeat finds the first token.
func mintToken(c *call, tx *store.Tx, t *model.Token, digest []byte) (_ *shinglev1.Token, err error) {
	if !c.caller.Manages(t) {
		return nil, apierr.WrongRole.Errorf("only the operator creates a token with the role %s", t.GetRole())
	}
	var tenant *model.Tenant
	if t.GetTenant() != "" {
		tenant, err = tenantdb.Get(tx, t.GetTenant())
		if err != nil {
			return nil, err
		}
	}
	seed, salt := auth.RandomSeed(), auth.RandomSeed()
	if digest != nil {
		seed, t.Salt = append([]byte(c.caller.GetId()), digest...), salt
	}
	t.Id, t.TenantUid = tokendb.ID(tenant, auth.Serial(seed)), tenant.GetMeta().GetUid()

	switch first, err := tokendb.Get(tx, t.GetId()); {
	case err == nil:
		if secret := auth.DeriveSecret(first.GetId(), c.caller.Secret, first.GetSalt()); auth.HasSecret(first, secret) {
			return c.present.token(first, secret), nil
		}
	case !apierr.IsNotFound(err):
		return nil, err
	}
	t.Ancestors, err = lineage(c, tx)
	if err != nil {
		return nil, err
	}
	secret := auth.DeriveSecret(t.GetId(), c.caller.Secret, salt)
	t.SecretHash = auth.HashSecret(secret)
	if err := tokendb.Create(tx, t); err != nil {
		return nil, err
	}
	tx.Record(model.TokenEvent(shinglev1.Event_CREATED, t))
	return c.present.token(t, secret), nil
}

func (tokenService) GetToken(ctx context.Context, req *shinglev1.GetTokenRequest) (*shinglev1.Token, error) {
	c := callOf(ctx)
	return withToken(c, c.check.TokenName("name", req.GetName()), c.work.View, func(*store.Tx, *model.Token) error { return nil })
}

func (tokenService) ListTokens(ctx context.Context, req *shinglev1.ListTokensRequest) (*shinglev1.ListTokensResponse, error) {
	c := callOf(ctx)
	page, next, err := listing[*model.Token, *shinglev1.Token]{
		tenant: c.caller.GetTenant(),
		fields: tokenFields,
		show: func(c *call, _ *store.Tx, t *model.Token) (*shinglev1.Token, error) {
			if !c.caller.SeesToken(t) {
				return nil, nil
			}
			return c.present.token(t, ""), nil
		},
		fetch: func(tx *store.Tx, cursor string, limit int) ([]store.Listed[*model.Token], error) {
			own, err := c.caller.OwnTenant(tx)
			if err != nil {
				return nil, err
			}
			return tokendb.List(tx, own, cursor, limit)
		},
	}.page(c, req)
	return &shinglev1.ListTokensResponse{Tokens: page, NextPageToken: next}, err
}

// withToken runs fn on a token, and returns that token. One that
// the caller may not see is missing, in the same words as one that is not there.
func withToken(c *call, id string, run func(func(*store.Tx) error) error, fn func(*store.Tx, *model.Token) error) (m *shinglev1.Token, err error) {
	err = run(func(tx *store.Tx) error {
		t, err := tokendb.Get(tx, id)
		switch {
		case apierr.IsNotFound(err), err == nil && !c.caller.SeesToken(t) && id != c.caller.GetId():
			return apierr.NotFound.Errorf("there is no token %q", id)
		case err != nil:
			return err
		}
		m = c.present.token(t, "")
		return fn(tx, t)
	})
	return m, err
}

func (p *presenter) token(t *model.Token, secret string) *shinglev1.Token {
	m := &shinglev1.Token{
		Name:        "tokens/" + t.GetId(),
		Role:        t.GetRole(),
		DisplayName: t.GetDisplayName(),
		CreateTime:  timestamp(t.GetCreateUnixMilli()),
		Secret:      secret,
		Person:      t.GetPerson(),
	}
	if t.GetTenant() != "" {
		m.Tenant = model.TenantName(t.GetTenant())
	}
	if ancestors := t.GetAncestors(); len(ancestors) > 0 {
		m.Creator = "platform"
		if creator := ancestors[len(ancestors)-1]; p.caller.SeesAuthor(creator) {
			m.Creator = "tokens/" + creator
		}
	}
	if t.GetExpireUnixMilli() != 0 {
		m.ExpireTime = timestamp(t.GetExpireUnixMilli())
	}
	return m
}
