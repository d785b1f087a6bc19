package render

import (
	_ "embed"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	celv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/filters/cel/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/shingle-proxy/shingle/internal/site/policy"
)

// errorHeader has the cause of an error that Envoy answers by itself. No site can set it.
const errorHeader = "x-shingle-error"

// The causes that Go code names.
const (
	causeBadPath     = "bad-path"
	causeDenied      = "denied"
	causeNoRoute     = "no-route"
	causeUnavailable = "unavailable"
)

// causes has what a visitor is told of each. directory.lua names some too.
var causes = map[string]string{
	causeBadPath:       "the path of this address is not allowed",
	causeDenied:        "you are not allowed to visit this site",
	causeNoRoute:       "there is no page at this address",
	causeUnavailable:   "this site is unavailable",
	policy.Maintenance: "this site is down for maintenance",
	policy.Pending:     "this site is not live yet",
	policy.Suspended:   "this site is suspended",
	"bad-method":       "a method is spelled in capitals",
	"bad-request":      "this request cannot be served",
	"busy":             "this site has too many requests under way",
	"misdirected":      "this connection is for another host",
	"not-loaded":       "this site cannot be loaded just now",
	"origin-failed":    "this site cannot be reached just now",
	"origin-timeout":   "this site took too long to answer",
	"password":         "this site needs a password",
	"rate-limited":     "there have been too many requests; try again shortly",
	"too-large":        "this request is too large",
	"unknown-host":     "no site is served at this name",
}

// These are CEL expressions over a reply that Envoy has made.
const (
	// A site's fixed responses, and those of its server of forward authentication, are left as they are.
	isError = `response.code >= 400 && ('` + errorHeader + `' in response.headers || !(response.code_details in ['direct_response', 'ext_authz_denied']))`
	// Envoy refuses with 403 whatever the cause. And every site's table has a route for everything,
	// so a request with none has a table that Envoy rejected.
	isOutage = `(response.code_details in ['route_not_found', 'rbac_access_denied_matched_policy[` + causeUnavailable + `]', '` + underMaintenance + `'])`
	// Envoy puts the body of a gRPC call's reply in a header.
	isNotGRPC = `!('content-type' in request.headers && request.headers['content-type'].startsWith('application/grpc'))`

	underMaintenance = `rbac_access_denied_matched_policy[` + policy.Maintenance + `]`

	outageCause = `response.code_details == '` + underMaintenance + `' ? '` + policy.Maintenance + `' : '` + causeUnavailable + `'`
	errorCause  = `response.code_details.contains('overflow') ? 'busy' : ` +
		`response.code_details.startsWith('rbac') ? '` + causeDenied + `' : ` +
		`response.code == 401 ? 'password' : response.code == 413 ? 'too-large' : response.code == 429 ? 'rate-limited' : ` +
		`response.code == 504 ? 'origin-timeout' : response.code < 500 ? 'bad-request' : ` +
		`response.code_details.contains('upstream') ? 'origin-failed' : '` + causeUnavailable + `'`
)

//go:embed error.html
var errorPage string

// replies gives every error that Envoy answers by itself a cause, the request's id, and a body in the
// form that the client asks for. It keeps Envoy's own words, which can name an origin, from visitors.
func replies() *hcmv3.LocalReplyConfig {
	var texts []string
	for _, cause := range slices.Sorted(maps.Keys(causes)) {
		texts = append(texts, fmt.Sprintf("'%s': '%s'", cause, causes[cause]))
	}
	fill := strings.NewReplacer(
		"%", "%%", "{{status}}", "%RESPONSE_CODE%", "{{request_id}}", "%STREAM_ID%", "{{cause}}", "%RESP("+errorHeader+")%",
		"{{message}}", "%CEL({"+strings.Join(texts, ", ")+"}[response.headers['"+errorHeader+"']])%",
	)
	accepts := func(kind string) string {
		return ` && 'accept' in request.headers && request.headers['accept'].contains('` + kind + `') && ` + isNotGRPC
	}
	config := new(hcmv3.LocalReplyConfig)
	for _, form := range []struct{ condition, contentType, body string }{
		{accepts("text/html"), "text/html; charset=utf-8", errorPage},
		{accepts("json"), "application/json", `{"status": {{status}}, "error": "{{cause}}", "message": "{{message}}", "request_id": "{{request_id}}"}` + "\n"},
		{"", "text/plain", "{{message}}\n"},
	} {
		body := &corev3.SubstitutionFormatString{
			Format:      &corev3.SubstitutionFormatString_TextFormatSource{TextFormatSource: inline([]byte(fill.Replace(form.body)))},
			ContentType: form.contentType,
		}
		outage := mapper(isOutage+form.condition, outageCause, body)
		outage.StatusCode = wrapperspb.UInt32(http.StatusServiceUnavailable)
		config.Mappers = append(config.Mappers, outage, mapper(isError+form.condition, errorCause, body))
	}
	return config
}

func mapper(condition, cause string, body *corev3.SubstitutionFormatString) *hcmv3.ResponseMapper {
	named := formatHeader(errorHeader, "%CEL("+cause+")%")
	named.AppendAction = corev3.HeaderValueOption_ADD_IF_ABSENT
	return &hcmv3.ResponseMapper{
		Filter: &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_ExtensionFilter{ExtensionFilter: &accesslogv3.ExtensionFilter{
			Name: "cel", ConfigType: &accesslogv3.ExtensionFilter_TypedConfig{TypedConfig: pack(&celv3.ExpressionFilter{Expression: condition})},
		}}},
		HeadersToAdd:       []*corev3.HeaderValueOption{named, formatHeader("x-request-id", "%STREAM_ID%"), formatHeader("cache-control", "no-store")},
		BodyFormatOverride: body,
	}
}

// refusal returns a route that answers with an error, for which [replies] has the words.
func refusal(m *routev3.RouteMatch, status int32, cause string) *routev3.Route {
	return &routev3.Route{
		Match:                m,
		Action:               &routev3.Route_DirectResponse{DirectResponse: &routev3.DirectResponseAction{Status: uint32(status)}},
		ResponseHeadersToAdd: setHeaders(map[string]string{errorHeader: cause}),
	}
}
