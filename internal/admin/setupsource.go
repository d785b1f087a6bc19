package admin

import (
	"context"
	"errors"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/admin/setuppage"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

// ServeSetup serves set-up pages on the listener in c.Setup, until ctx ends.
func ServeSetup(ctx context.Context, c Config) error {
	if c.Now == nil {
		c.Now = time.Now
	}
	return setuppage.Serve(ctx, setuppage.Config{
		Settings: c.Setup, Keys: c.Store.Keyring(), Source: setupSource{&c}, Verifier: c.Verifier, Log: c.Log, Now: c.Now,
	})
}

// A setupSource shows a page its domains as a token of their tenant would see them.
type setupSource struct{ *Config }

func (s setupSource) Read(ctx context.Context, grant *model.SetupGrant) (statuses []setuppage.Status, err error) {
	p := &presenter{config: s.Config, caller: auth.Caller{Token: &model.Token{Role: shinglev1.Token_TENANT, Tenant: grant.GetTenant()}}}
	err = s.Store.View(ctx, func(tx *store.Tx) error {
		statuses = nil
		for _, granted := range grant.GetDomains() {
			d, err := domaindb.Get(tx, grant.GetTenant(), hostname.MustParse(granted.GetHostname()))
			if errors.Is(err, store.ErrNotFound) || err == nil && (d.GetMeta().GetUid() != granted.GetUid() || !d.Serves()) {
				return setuppage.ErrGone
			}
			if err != nil {
				return err
			}
			status, err := p.setupStatus(tx, d)
			if err != nil {
				return err
			}
			statuses = append(statuses, status)
		}
		return nil
	})
	return statuses, err
}

func (p *presenter) setupStatus(tx *store.Tx, d *model.Domain) (setuppage.Status, error) {
	m, lent, err := p.domain(tx, d)
	if err != nil || !d.Verified() {
		return setuppage.Status{Domain: m}, err
	}
	m.ChangeToken = model.Change{Key: d.Key(), Position: d.GetMeta().Position().Max(lent)}.Token()
	joined, err := loadSetup(p.caller, tx, d)
	if err != nil {
		return setuppage.Status{}, err
	}
	return setuppage.Status{
		Domain:    m,
		Certified: m.GetCertificate() != nil && time.Now().Before(m.GetCertificate().GetExpireTime().AsTime()),
		Closed:    len(joined.rules.OfSite(joined.config).Stack.Maintenance()) > 0,
	}, nil
}

func (s setupSource) InEffect(ctx context.Context, d *shinglev1.Domain) bool {
	ctx, cancel := context.WithTimeout(ctx, statusWait)
	defer cancel()
	change, err := model.ParseChange(d.GetChangeToken())
	return err == nil && s.Changes.Wait(ctx, change) == nil
}
