package render

import (
	"net/http"
	"regexp"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	celfilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/filters/cel/v3"
	rbacfilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	exprpb "google.golang.org/genproto/googleapis/api/expr/v1alpha1"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// hostPattern matches what [hostname.FromWire] accepts, but for lengths and a final dot.
// Counted repeats make a large program, and each filter chain compiles its own.
const hostPattern = `(\w+(-+\w+)*\.)+(\d*[A-Za-z_]\w*|\d+-+\w+)(-+\w+)*|[Ll][Oo][Cc][Aa][Ll][Hh][Oo][Ss][Tt]`

// The longest hostname, and the longest label of one.
const (
	maxHostname = 253
	maxLabel    = 63
)

// hostGuard passes a request only if its Host is a hostname and related to the
// connection's SNI. Any Host that gets further becomes a request to the control plane,
// and a copy of that host in the SNI's table.
func hostGuard() *rbacfilterv3.RBAC {
	policy := ifHeader(":authority", hostPattern)
	policy.Condition = related()
	policy.CelConfig = &corev3.CelExpressionConfig{EnableStringFunctions: true, EnableStringConcat: true}
	return &rbacfilterv3.RBAC{Rules: &rbacv3.RBAC{Policies: map[string]*rbacv3.Policy{"related": policy}}}
}

// climbingPath matches a ".." that is left once a path is normalised, because it hides
// beside an escaped slash. An origin that decoded that before it resolved the path would
// serve one outside the route's prefix.
const climbingPath = `(?i)[^?]*(/|%2f|%5c)(\.|%2e){2}((/|%2f|%5c|;|\?).*)?`

var climbing = regexp.MustCompile(`^(?:` + climbingPath + `)$`)

// Climbs reports whether Envoy refuses a normalised path and its query for a hidden "..".
func Climbs(target string) bool { return climbing.MatchString(target) }

func pathGuard() *rbacfilterv3.RBAC {
	return &rbacfilterv3.RBAC{Rules: &rbacv3.RBAC{
		Action:   rbacv3.RBAC_DENY,
		Policies: map[string]*rbacv3.Policy{"climbs": ifHeader(":path", climbingPath)},
	}}
}

func ifHeader(name, pattern string) *rbacv3.Policy {
	header := &routev3.HeaderMatcher{Name: name, HeaderMatchSpecifier: &routev3.HeaderMatcher_StringMatch{StringMatch: matchRegex(pattern)}}
	return &rbacv3.Policy{
		Permissions: []*rbacv3.Permission{{Rule: &rbacv3.Permission_Header{Header: header}}},
		Principals:  []*rbacv3.Principal{{Identifier: &rbacv3.Principal_Any{Any: true}}},
	}
}

// related is true if the Host is the SNI, or its parent, child or sibling: the names
// for which browsers commonly reuse a connection.
func related() *exprpb.Expr {
	var b celBuilder
	host := func() *exprpb.Expr { return b.method(b.field("request", "host"), "lowerAscii") }
	sni := func() *exprpb.Expr { return b.field("connection", "requested_server_name") }
	parent := func(name func() *exprpb.Expr) *exprpb.Expr {
		return b.method(name(), "substring", b.call("_+_", b.method(name(), "indexOf", b.text(".")), b.number(1)))
	}
	kin := b.call("_==_", host(), sni())
	for _, pair := range [][2]*exprpb.Expr{
		{b.call("_+_", host(), b.text(".")), sni()}, // only the Host has its final dot stripped
		{parent(host), sni()},
		{host(), parent(sni)},
		{parent(host), parent(sni)},
	} {
		kin = b.call("_||_", kin, b.call("_==_", pair[0], pair[1]))
	}
	// Only the first label can be one that the SNI, which has been checked, lacks.
	short := b.call("_&&_",
		b.call("_<=_", b.call("size", b.field("request", "host")), b.number(maxHostname)),
		b.call("_<=_", b.method(b.field("request", "host"), "indexOf", b.text(".")), b.number(maxLabel)))
	return b.call("_&&_", short, kin)
}

// guardReplies says what the guards' 403s mean. On a 421, a browser opens a connection
// of its own for that host.
func guardReplies() *hcmv3.LocalReplyConfig {
	return &hcmv3.LocalReplyConfig{Mappers: []*hcmv3.ResponseMapper{
		guardReply("none", http.StatusMisdirectedRequest, "this connection is for another host\n"),
		guardReply("climbs", http.StatusBadRequest, "the path has a hidden \"..\"\n"),
	}}
}

// guardReply answers the requests that were denied on matching a policy, or "none".
func guardReply(policy string, status uint32, text string) *hcmv3.ResponseMapper {
	return &hcmv3.ResponseMapper{
		Filter: &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_ExtensionFilter{
			ExtensionFilter: &accesslogv3.ExtensionFilter{
				Name: "cel",
				ConfigType: &accesslogv3.ExtensionFilter_TypedConfig{TypedConfig: pack(&celfilterv3.ExpressionFilter{
					Expression: "response.code_details == 'rbac_access_denied_matched_policy[" + policy + "]'",
				})},
			},
		}},
		StatusCode: wrapperspb.UInt32(status),
		Body:       inline([]byte(text)),
	}
}

// A celBuilder makes CEL syntax trees, as RBAC takes no source text. It numbers the
// nodes, so none may be used twice.
type celBuilder struct{ nodes int64 }

func (b *celBuilder) node(e *exprpb.Expr) *exprpb.Expr {
	b.nodes++
	e.Id = b.nodes
	return e
}

func (b *celBuilder) field(variable, name string) *exprpb.Expr {
	operand := b.node(&exprpb.Expr{ExprKind: &exprpb.Expr_IdentExpr{IdentExpr: &exprpb.Expr_Ident{Name: variable}}})
	return b.node(&exprpb.Expr{ExprKind: &exprpb.Expr_SelectExpr{SelectExpr: &exprpb.Expr_Select{Operand: operand, Field: name}}})
}

func (b *celBuilder) method(target *exprpb.Expr, name string, args ...*exprpb.Expr) *exprpb.Expr {
	return b.node(&exprpb.Expr{ExprKind: &exprpb.Expr_CallExpr{CallExpr: &exprpb.Expr_Call{Target: target, Function: name, Args: args}}})
}

func (b *celBuilder) call(name string, args ...*exprpb.Expr) *exprpb.Expr {
	return b.method(nil, name, args...)
}

func (b *celBuilder) constant(c *exprpb.Constant) *exprpb.Expr {
	return b.node(&exprpb.Expr{ExprKind: &exprpb.Expr_ConstExpr{ConstExpr: c}})
}

func (b *celBuilder) text(s string) *exprpb.Expr {
	return b.constant(&exprpb.Constant{ConstantKind: &exprpb.Constant_StringValue{StringValue: s}})
}

func (b *celBuilder) number(n int64) *exprpb.Expr {
	return b.constant(&exprpb.Constant{ConstantKind: &exprpb.Constant_Int64Value{Int64Value: n}})
}
