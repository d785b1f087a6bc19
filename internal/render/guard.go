package render

import (
	"net/http"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	celfilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/filters/cel/v3"
	rbacfilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	exprpb "google.golang.org/genproto/googleapis/api/expr/v1alpha1"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// hostGuard passes a request only if its Host is like a hostname and related to the
// connection's SNI. Any Host that gets further becomes a request to the control plane,
// and a copy of that host in the SNI's table.
func hostGuard() *rbacfilterv3.RBAC {
	plain := &routev3.HeaderMatcher{
		Name: ":authority",
		HeaderMatchSpecifier: &routev3.HeaderMatcher_StringMatch{StringMatch: &matcherv3.StringMatcher{
			MatchPattern: &matcherv3.StringMatcher_SafeRegex{SafeRegex: &matcherv3.RegexMatcher{Regex: `[A-Za-z0-9_.-]+`}},
		}},
	}
	return &rbacfilterv3.RBAC{Rules: &rbacv3.RBAC{Policies: map[string]*rbacv3.Policy{"related": {
		Permissions: []*rbacv3.Permission{{Rule: &rbacv3.Permission_Header{Header: plain}}},
		Principals:  []*rbacv3.Principal{{Identifier: &rbacv3.Principal_Any{Any: true}}},
		Condition:   related(),
		CelConfig:   &corev3.CelExpressionConfig{EnableStringFunctions: true, EnableStringConcat: true},
	}}}}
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
	return b.call("_&&_", b.call("_<=_", b.call("size", b.field("request", "host")), b.number(253)), kin)
}

// misdirected turns the guard's 403 into 421, on which a browser opens a connection
// of its own for that host.
func misdirected() *hcmv3.LocalReplyConfig {
	return &hcmv3.LocalReplyConfig{Mappers: []*hcmv3.ResponseMapper{{
		Filter: &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_ExtensionFilter{
			ExtensionFilter: &accesslogv3.ExtensionFilter{
				Name: "cel",
				ConfigType: &accesslogv3.ExtensionFilter_TypedConfig{TypedConfig: pack(&celfilterv3.ExpressionFilter{
					Expression: "response.code_details.startsWith('rbac_access_denied')",
				})},
			},
		}},
		StatusCode: wrapperspb.UInt32(http.StatusMisdirectedRequest),
		Body:       inline([]byte("this connection is for another host\n")),
	}}}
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
