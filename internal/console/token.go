package console

import (
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

var (
	tokenLives = []option{{"90d", "In 90 days"}, {"30d", "In 30 days"}, {"1d", "In a day"}, {"365d", "In a year"}, {"", "Never"}}
	tokenRoles = []option{{"viewer", "Viewer: reads, and sees no secret"}, {"provisioner", "Provisioner: manages every tenant"}, {"operator", "Operator: does everything"}}
)

type tokensPage struct {
	Tokens       []*pb.Token
	Next         string
	Lives, Roles []option
}

func listTokens(v *visit) error {
	req := &pb.ListTokensRequest{PageSize: pageSize, PageToken: v.Query("page")}
	if v.Tenant != nil {
		req.Filter = "tenant = " + strconv.Quote(v.Name())
	}
	resp, err := v.api.ListTokens(v.ctx, req)
	if err != nil {
		return err
	}
	p := tokensPage{Tokens: resp.GetTokens(), Lives: tokenLives, Roles: tokenRoles}
	if next := resp.GetNextPageToken(); next != "" {
		p.Next = v.With("page", next)
	}
	v.Title = "Tokens"
	return v.render("tokens", p)
}

func createToken(v *visit) error {
	token := &pb.Token{Role: pb.Token_TENANT, Tenant: v.tenantName(), DisplayName: v.Form.Get("display_name")}
	if role := v.Form.Get("role"); role != "" {
		token.Role, token.Tenant = pb.Token_Role(pb.Token_Role_value[strings.ToUpper(role)]), ""
	}
	if life, ok := timeutil.ParseDuration(v.Form.Get("ttl")); ok {
		token.Ttl = durationpb.New(life)
	}
	created, err := v.api.CreateToken(v.ctx, &pb.CreateTokenRequest{Token: token})
	if err != nil {
		return err
	}
	return v.handOut("Your new token", handout{"Secret", created.GetSecret(), "Copy it now. It is not stored, and cannot be shown again.", v.With()})
}

func revokeToken(v *visit) error {
	t, err := v.api.DeleteToken(v.ctx, &pb.DeleteTokenRequest{Name: v.Form.Get("token"), ValidateOnly: !v.Form.checked("confirmed")})
	if err != nil {
		return err
	}
	effects := []string{"Whatever uses it will be refused at once. That cannot be undone."}
	if made := textutil.Count(t.GetDescendantCount(), "token"); t.GetDescendantCount() > 0 && t.GetTenant() != "" {
		effects = append(effects, "The "+made+" that it created will be revoked too.")
	} else if t.GetDescendantCount() > 0 {
		effects = append(effects, "The "+made+" that it created will go on working.")
	}
	if t.GetName() == v.User.GetName() {
		effects = append(effects, "You are signed in with it, and will be signed out.")
	}
	if ok, err := v.confirmed("Revoke the token of "+(user{t}).Label()+"?", "Revoke", effects...); !ok {
		return err
	}
	return v.done(v.With(), "revoked", "")
}
