package admin

import (
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

// refuseLoop fails if a visitor whom host redirects to target is back at host at once,
// or after one more redirect.
func refuseLoop(tx *store.Tx, host hostname.Name, target string) error {
	loop := func(format string, args ...any) error {
		f := apierr.RedirectLoop.Errorf(format, args...)
		f.Field = "domain.redirect.hostname"
		return f
	}
	switch back, err := servedAs(tx, target, host); {
	case err != nil:
		return err
	case back:
		return loop("%q is served by this wildcard, so visitors would go round for ever; add it as a domain of its own first", target)
	}
	name, err := hostname.Parse(target)
	if err != nil {
		return err
	}
	exact, err := domaindb.Serving(tx, name)
	if err != nil {
		return err
	}
	wildcard, err := domaindb.Wildcard(tx, name)
	next := model.ChooseDomain(exact, wildcard).Domain
	if next.GetRedirect() == nil {
		return err
	}
	back, err := servedAs(tx, next.GetRedirect().GetHostname(), host)
	if back {
		return loop("%q redirects back to this domain, so visitors would go round for ever; give it a site first", target)
	}
	return err
}

// servedAs reports whether requests for target would be the business of host's domain.
func servedAs(tx *store.Tx, target string, host hostname.Name) (bool, error) {
	name, err := hostname.Parse(target)
	if wildcard, ok := name.Wildcard(); err != nil || !ok || wildcard != host {
		return name == host, err
	}
	exact, err := domaindb.Serving(tx, name)
	return exact == nil && err == nil, err
}
