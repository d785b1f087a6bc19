package traffic

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
)

// maxName bounds each name that Envoy reports. None is longer than a hostname.
const maxName = 255

// A Request is one that has ended.
type Request struct {
	Account Account
	// Domain is the hostname of the domain that served it, which may be a wildcard.
	Domain string
	// Figures count it once. A tenant's Requests and bytes are to come from readings instead.
	Figures Figures
	// Origin is zero unless the request was answered by one, or failed for the Cause.
	Origin Origin
	Cause  Measure
}

// An Origin is one of a site's, by the name of its cluster.
type Origin struct{ Site, Cluster string }

// Failed reports whether the request got no response from its origin.
func (r *Request) Failed() bool { return r.Cause != 0 }

// ParseRequest reads a [render.DetailLine], and reports whether it is one.
func ParseRequest(line string) (r Request, ok bool) {
	account, rest, _ := strings.Cut(line, " ")
	if account == "-" { // it has neither a domain nor a route table
		rest = "- " + rest
	}
	var fields [8]string
	for i := range fields {
		if fields[i], rest, _ = strings.Cut(rest, " "); len(fields[i]) > maxName || fields[i] == "" && i < len(fields)-1 {
			return r, false
		}
	}
	number := func(i int) int64 {
		n, _ := strconv.ParseUint(fields[i], 10, 63) // it is "-" where it does not apply
		return int64(n)
	}
	domain, table, cluster, status, detail := fields[0], fields[1], fields[2], number(3), fields[7]
	f := &r.Figures
	if r.Account = parseAccount(account); r.Account == Nobody {
		if status == http.StatusNotFound {
			f[UnknownNames] = 1
		}
		return r, true
	}

	r.Domain, f[Requests], f[Detailed], f[BytesIn], f[BytesOut] = domain, 1, 1, number(4), number(5)
	if status != 0 {
		f[Status2xx+Measure(min(max(status/100, 2), 5)-2)] = 1
		f.addLatency(number(6))
	}
	answered := detail == "via_upstream"
	switch {
	case answered:
	case isRefusal(table, status, detail):
		f[Refused] = 1
	case status >= http.StatusBadGateway:
		if r.Cause = originFault(status, detail); r.Failed() {
			f[r.Cause] = 1
		}
	}
	if site := render.SiteOfTable(table); site != "" && (answered || r.Failed()) {
		r.Origin = Origin{site, cluster}
	}
	return r, true
}

// isRefusal reports whether Envoy has turned a visitor away, given its account of a response of its own.
func isRefusal(table string, status int64, detail string) bool {
	switch detail {
	case "direct_response": // a site's own, unless it is suspended or not live yet
		return render.IsFixedTable(table) && status != http.StatusNotFound
	case "lua_response": // a redirect, unless the tenant is over its share
		return status == http.StatusServiceUnavailable
	case "ext_authz_denied":
		return true
	}
	return status == http.StatusUnauthorized || status == http.StatusRequestEntityTooLarge || status == http.StatusTooManyRequests ||
		strings.HasPrefix(detail, "rbac_") || strings.Contains(detail, "overflow")
}

// originFault tells the cause of a failure from the same, or returns zero if that is not the origin's.
func originFault(status int64, detail string) Measure {
	switch {
	case detail == "no_healthy_upstream": // Envoy tries ejected addresses too, so it has none at all
		return OriginDNS
	case status == http.StatusGatewayTimeout, strings.Contains(detail, "connection_timeout"):
		return OriginTimeout
	case !strings.HasPrefix(detail, "upstream_reset_before_response_started"):
		return 0
	case strings.Contains(detail, "TLS"):
		return OriginTLS
	case strings.Contains(detail, "connection_failure"):
		return OriginRefused
	}
	return OriginReset
}
