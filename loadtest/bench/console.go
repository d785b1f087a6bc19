package bench

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

// The targets for a page of the console.
const (
	pageMillis = 300
	pageKB     = 200
)

// A consolePage has the paths that a browser loads for it.
type consolePage struct {
	name  string
	paths []string
}

// consolePages returns those whose cost could follow the number of domains.
func consolePages() []consolePage {
	tenant := "tenants/" + rig.TenantID
	domain := tenant + "/domains/" + nthListed(2).String()
	return []consolePage{
		{"the overview, with its panels", []string{"", "panels/totals", "panels/attention", "panels/expiring", "panels/traffic", "panels/issuing", "panels/doctor"}},
		{"all domains", []string{"domains"}},
		{"domains whose customer must act", []string{"domains?show=customer"}},
		{"domains that await proof", []string{"domains?show=unverified"}},
		{"domains by a prefix, sorted by a column", []string{"domains?q=www.garden-12*&sort=-added"}},
		{"a search by prefix", []string{"search?q=shop.*"}},
		{"tenants, and sites", []string{"tenants", "sites"}},
		{"the largest tenant, and its domains", []string{tenant, tenant + "/domains"}},
		{"a domain, and its policy and history", []string{domain, domain + "/policy", domain + "/history"}},
		{"the largest site", []string{tenant + "/sites/web"}},
		{"the fleet", []string{"fleet"}},
	}
}

// timeConsole returns the time of each page at its slowest, and the size of the largest before compression.
func timeConsole(ctx context.Context, d *rig.Deployment, samples int) (found findings, err error) {
	viewer, err := shinglev1.NewTokenServiceClient(d.Client()).CreateToken(ctx, &shinglev1.CreateTokenRequest{Token: &shinglev1.Token{Role: shinglev1.Token_VIEWER}})
	if err != nil {
		return nil, err
	}
	jar, _ := cookiejar.New(nil)
	client, root := &http.Client{Jar: jar, Transport: new(http.Transport)}, "http://"+d.Shards[0].API.String()+"/console/"
	defer client.CloseIdleConnections()
	load := func(method, path string, form url.Values) (int64, error) {
		req, err := http.NewRequestWithContext(ctx, method, root+path, strings.NewReader(form.Encode()))
		if err != nil {
			return 0, err
		}
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		resp, err := client.Do(req)
		if err != nil {
			return 0, err
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusOK || strings.HasSuffix(resp.Request.URL.Path, "/sign-in") {
			return 0, fmt.Errorf("the console's page %q has led to %s, with status %d", path, resp.Request.URL.Path, resp.StatusCode)
		}
		return io.Copy(io.Discard, resp.Body)
	}
	if _, err := load(http.MethodPost, "sign-in", url.Values{"token": {viewer.GetSecret()}}); err != nil {
		return nil, err
	}
	var largest int64
	for _, page := range consolePages() {
		took := finding{Name: "Console: " + page.name, Unit: " ms"}.atMost(pageMillis)
		for range samples {
			var size int64
			for _, path := range append([]string{"static/console.css", "static/console.js", "static/icon.svg"}, page.paths...) {
				start := time.Now()
				n, err := load(http.MethodGet, path, nil)
				if err != nil {
					return nil, err
				}
				took.Got, size = max(took.Got, rig.Milliseconds(time.Since(start))), size+n
			}
			largest = max(largest, size)
		}
		found = append(found, took)
	}
	return append(found, finding{Name: "Console: the largest of those, with its style and script", Got: float64(largest) / 1000, Unit: " KB"}.atMost(pageKB)), nil
}
