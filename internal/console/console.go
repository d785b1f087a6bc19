// Package console is the web console of a platform's staff.
//
// It is a client of the admin API like any other. Each page makes its calls with the token of
// whoever has signed in, so the console has no rights and no rules of its own: where it leaves out
// a button, that is a courtesy, and the API would refuse the call.
//
// Pages are rendered on the server. A resource's URL is its name in the API, beneath [Root]. A form
// posts to the page that it is on, which shows a failure together with all that was typed.
package console

import (
	"context"
	"embed"
	"log/slog"
	"net/http"
	"net/url"

	"github.com/klauspost/compress/gzhttp"
	"google.golang.org/grpc"
)

// Root is the path beneath which the console is served.
const Root = "/console/"

// Nothing is loaded from elsewhere, and no text in a page can run, whatever a template gets wrong.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; frame-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

//go:embed templates static
var files embed.FS

// SingleSignOn gets a token for a person from an identity provider.
type SingleSignOn interface {
	// Begin returns where to send a browser, and a state that the browser must keep secret and unchanged.
	Begin(ctx context.Context) (authorizeURL, state string, err error)
	// Finish takes the query with which the person has come back. Its errors are fit to show.
	Finish(ctx context.Context, state string, callback url.Values) (secret string, err error)
}

// Config is what the console works with.
type Config struct {
	// Dial returns a connection to the API for the sender of a request, who has shown a token's secret.
	Dial func(r *http.Request, secret string) grpc.ClientConnInterface
	// Keys seal the cookies, so that every shard can open them.
	Keys Keys
	// SSO is nil unless people can sign in that way.
	SSO SingleSignOn
	Log *slog.Logger
}

type console struct {
	Config
	uploads uploads
}

// A handler answers a request of somebody who has signed in. If it fails, it has written nothing.
type handler func(*visit) error

// actions are what a page's forms can ask for, by their field "do".
type actions map[string]handler

// New returns the handler of all paths beneath [Root].
func New(config Config) http.Handler {
	c, mux := &console{Config: config}, http.NewServeMux()
	page := func(path string, show handler, do actions) {
		mux.Handle("GET "+Root+path, c.serve(show))
		if do != nil {
			mux.Handle("POST "+Root+path, c.serve(submit(show, do)))
		}
	}
	const (
		tenant = "tenants/{tenant}"
		site   = tenant + "/sites/{site}"
		domain = tenant + "/domains/{domain}"
	)
	page("{$}", overview, nil)
	page("panels/{panel}", panel, nil)
	page("search", search, nil)
	page("fleet", fleet, actions{"dismiss": dismissMissing})
	page("import", importPage, actions{"check": checkImport, "import": runImport})
	page("change", changeProgress, nil)
	page("preview", notFound, actions{"preview": previewPage})

	page("tenants", listTenants, nil)
	page("new/tenant", newTenant, actions{"create": createTenant})
	page(tenant, framed(tenantOverview), nil)
	page(tenant+"/settings", framed(tenantSettings), actions{"save": saveTenant, "suspend": suspendTenant, "resume": resumeTenant, "delete": deleteTenant})

	page("new/site", newSite, actions{"create": createSite})
	page(site, framed(siteEditor), actions{"review": reviewSite, "save": saveSite, "delete": deleteSite})
	page(site+"/versions", framed(siteVersions), actions{"rollback": rollBackSite})

	page("new/domain", newDomain, actions{"create": createDomain})
	page(domain, framed(domainOverview), actions{"check": checkDomain, "vouch": vouchForDomain, "restore": restoreDomain, "link": createSetupLink})
	page(domain+"/explain", framed(explain), nil)
	page(domain+"/settings", framed(domainSettings), actions{"move": moveDomain, "upload": uploadCertificate, "delete": deleteDomain})

	page(tenant+"/webhooks/{webhook}", webhookPage, actions{
		"save": saveWebhook, "send": sendMessage, "rotate": rotateSecret, "delete": deleteWebhook,
	})

	// These pages are the same for each resource that has them. With no resource, they are the deployment's.
	for _, of := range []string{"", tenant + "/"} {
		page(of+"domains", framed(listDomains), nil)
		page(of+"sites", framed(listSites), nil)
		page(of+"tokens", framed(listTokens), actions{"create": createToken, "revoke": revokeToken})
		page(of+"webhooks", framed(listWebhooks), actions{"create": createWebhook})
	}
	for _, of := range []string{"", tenant + "/", site + "/", domain + "/"} {
		page(of+"policy", framed(policyPage), actions{"save": savePolicy})
		page(of+"pages", framed(errorPages), actions{"save": saveErrorPage, "remove": removeErrorPage})
		page(of+"history", framed(history), nil)
	}
	for _, of := range []string{site + "/", domain + "/"} {
		page(of+"redirects", framed(redirectsPage), actions{"add": addRedirect, "remove": removeRedirect, "replace": replaceRedirects})
		page(of+"redirects.csv", downloadRedirects, nil)
	}
	for _, of := range []string{"", tenant + "/", domain + "/"} {
		page(of+"traffic", framed(trafficPage), nil)
	}

	mux.Handle("GET "+Root, c.serve(notFound))
	mux.Handle("GET "+Root+"static/", http.StripPrefix(Root, immutable(http.FileServerFS(files))))
	c.routeSessions(mux)
	return gzhttp.GzipHandler(guarded(http.NewCrossOriginProtection().Handler(mux)))
}

func guarded(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	}
}

// immutable is for files whose URLs have a digest of their content.
func immutable(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery == staticVersion() { // or else the page is from a shard of another release
			w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
		}
		next.ServeHTTP(w, r)
	}
}
