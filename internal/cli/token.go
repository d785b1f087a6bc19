package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

func tokens(c *client) resource[*shinglev1.Token] {
	api := shinglev1.NewTokenServiceClient(c)
	return resource[*shinglev1.Token]{
		client: c, noun: "token", placeholder: "ID", example: "self",
		filterExample: "role = OPERATOR",

		fullName: func(text, _ string) (string, error) { return tokenName(text) },
		get: func(ctx context.Context, name string) (*shinglev1.Token, error) {
			return api.GetToken(ctx, &shinglev1.GetTokenRequest{Name: name})
		},
		list: func(ctx context.Context, q query) ([]*shinglev1.Token, listReply, error) {
			page, err := api.ListTokens(ctx, &shinglev1.ListTokensRequest{Filter: q.filter, PageSize: q.pageSize, PageToken: q.pageToken})
			return page.GetTokens(), page, err
		},

		columns: []column[*shinglev1.Token]{
			{"Token", func(t *shinglev1.Token) string { return short(t.GetName()) }},
			{"Role", func(t *shinglev1.Token) string { return word(t.GetRole()) }},
			{"Tenant", func(t *shinglev1.Token) string { return short(t.GetTenant()) }},
			{"Expires", func(t *shinglev1.Token) string { return cmp.Or(timestamp(t.GetExpireTime()), "never") }},
			{"Display name", func(t *shinglev1.Token) string { return cmp.Or(t.GetPerson(), t.GetDisplayName()) }},
		},
		details: func(t *shinglev1.Token) []detail {
			return []detail{fact("Created", timestamp(t.GetCreateTime())), fact("Creator", short(t.GetCreator()))}
		},
	}
}

func tokenCommand(c *client) *cobra.Command {
	r := tokens(c)
	return c.group("token", "Manage who may call the API",
		createTokenCommand(r),
		r.getCommand(r.printDetails),
		r.listCommand(),
		revokeTokenCommand(r),
	)
}

func revokeTokenCommand(r resource[*shinglev1.Token]) *cobra.Command {
	var cascade bool
	r.delete = func(ctx context.Context, name string, w *write) (*shinglev1.Token, error) {
		t, err := shinglev1.NewTokenServiceClient(r).DeleteToken(ctx, &shinglev1.DeleteTokenRequest{
			Name: name, ValidateOnly: w.dryRun, AllowMissing: w.ignoreMissing, Cascade: cascade,
		})
		if t.GetDescendantCount() == 0 {
			return t, err
		}
		fate := "are revoked with it"
		if !cascade && t.GetTenant() == "" {
			fate = fmt.Sprintf("are not revoked; to revoke them, run `shingle token revoke %s --cascade --ignore-missing`", short(t.GetName()))
		} else if w.dryRun {
			fate = "would be revoked with it"
		}
		r.notef("note: the tokens that descend from it, %d in all, %s", t.GetDescendantCount(), fate)
		for _, descendant := range t.GetDescendants() {
			r.notef("  %s", short(descendant))
		}
		return t, nil
	}
	cmd := r.deleteCommand("revoke", "Revoke a token at once")
	cmd.SuggestFor = []string{"delete"}
	cmd.Flags().BoolVar(&cascade, "cascade", false, "also revoke the tokens that it created, and theirs, as is always done for a tenant's token")
	return cmd
}

func createTokenCommand(r resource[*shinglev1.Token]) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "create",
		Short:             "Create a token and print its secret, which is shown only this once",
		Example:           "  shingle token create --role provisioner > backend.token\n  TOKEN=$(shingle token create --tenant acme --ttl 30d)",
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var (
		token shinglev1.Token
		role  string
		ttl   time.Duration
	)
	addChoice(cmd, cmd.Flags(), &role, "role", "", "the token's `role`", "operator", "provisioner", "viewer", "tenant")
	addTenant(r.client, cmd, &token.Tenant, "the one `tenant` that the token may act for; implies --role tenant")
	cmd.Flags().Var(durationFlag(&ttl), "ttl", "expire after this `duration`, such as 12h or 30d (default never)")
	addDisplayName(cmd, &token.DisplayName)
	w := newWrite(cmd, withRequestID)

	cmd.RunE = r.run(func(ctx context.Context, _ string) error {
		if role == "" && token.GetTenant() == "" {
			return misuse(cmd, errors.New("give --role or --tenant"))
		}
		token.Role = shinglev1.Token_Role(shinglev1.Token_Role_value[strings.ToUpper(cmp.Or(role, "tenant"))])
		if ttl != 0 {
			token.Ttl = durationpb.New(ttl)
		}
		created, err := shinglev1.NewTokenServiceClient(r).CreateToken(ctx, &shinglev1.CreateTokenRequest{
			Token: &token, ValidateOnly: w.dryRun, RequestId: w.requestID,
		})
		if err != nil {
			return err
		}
		if expiresWithCaller(ctx, r, created) {
			r.notef("note: the token expires at %s, as it cannot outlast the token that creates it", timestamp(created.GetExpireTime()))
		}
		return r.printWithSecret(w, created, created.GetSecret())
	})
	return cmd
}

// expiresWithCaller reports whether the API cut a new token's life to that of the
// caller's. It asks, since a comparison with --ttl would rest on clocks and delays.
func expiresWithCaller(ctx context.Context, r resource[*shinglev1.Token], created *shinglev1.Token) bool {
	if created.GetTenant() == "" || created.GetExpireTime() == nil {
		return false
	}
	self, err := r.get(ctx, "tokens/self")
	return err == nil && self.GetTenant() != "" && self.GetExpireTime().AsTime().Equal(created.GetExpireTime().AsTime())
}
