package console

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// An api is every service, as one person may call it.
type api struct {
	pb.TenantServiceClient
	pb.SiteServiceClient
	pb.DomainServiceClient
	pb.RulesServiceClient
	pb.TokenServiceClient
	pb.WebhookServiceClient
	pb.UsageServiceClient
	pb.EventServiceClient
	pb.ExplainServiceClient
	pb.ChangeServiceClient
	pb.ClusterServiceClient
	pb.IssuingServiceClient
	pb.TransferServiceClient
	pb.SetupServiceClient
}

func newAPI(c grpc.ClientConnInterface) api {
	return api{
		pb.NewTenantServiceClient(c), pb.NewSiteServiceClient(c), pb.NewDomainServiceClient(c), pb.NewRulesServiceClient(c),
		pb.NewTokenServiceClient(c), pb.NewWebhookServiceClient(c), pb.NewUsageServiceClient(c), pb.NewEventServiceClient(c),
		pb.NewExplainServiceClient(c), pb.NewChangeServiceClient(c), pb.NewClusterServiceClient(c), pb.NewIssuingServiceClient(c),
		pb.NewTransferServiceClient(c), pb.NewSetupServiceClient(c),
	}
}

// A user is whoever has signed in. Its methods say what is worth offering to them.
type user struct{ *pb.Token }

func whoHas(ctx context.Context, conn grpc.ClientConnInterface) (user, error) {
	self, err := pb.NewTokenServiceClient(conn).GetToken(ctx, &pb.GetTokenRequest{Name: "tokens/self"})
	return user{self}, err
}

func (u user) Label() string {
	return cmp.Or(u.GetPerson(), u.GetDisplayName(), short(u.GetTenant()), words(u.GetRole()))
}

func (u user) IsOperator() bool { return u.GetRole() == pb.Token_OPERATOR }
func (u user) IsPlatform() bool { return u.GetRole() != pb.Token_TENANT }
func (u user) Writes() bool     { return u.GetRole() != pb.Token_VIEWER }
func (u user) Provisions() bool { return u.IsPlatform() && u.Writes() }
func (u user) SeesFleet() bool  { return u.IsOperator() || !u.Writes() }

// A visit is one request. Templates see its exported parts.
type visit struct {
	*console
	w      http.ResponseWriter
	r      *http.Request
	ctx    context.Context
	api    api
	status int

	User  user
	Title string
	Form  form
	subject
}

// serve runs a handler for somebody whose token the API accepts, and sends anyone else to sign in.
func (c *console) serve(handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := &visit{console: c, w: w, r: r, ctx: r.Context(), status: http.StatusOK}
		err := status.Error(codes.Unauthenticated, "")
		if secret := c.kept(r, session); secret != "" {
			conn := c.Dial(r, secret)
			v.api = newAPI(conn)
			v.User, err = whoHas(v.ctx, conn)
		}
		switch {
		case err == nil:
			v.finish(handle(v))
		case r.Method == http.MethodPost: // a redirect would lose the form
			if status.Code(err) == codes.Unauthenticated {
				err = status.Error(codes.Unauthenticated, "your session has ended; sign in again in another tab, and then send the form again")
			}
			_ = v.readForm(smallForm) // the browser still has a larger one
			v.finish(err)
		case status.Code(err) != codes.Unauthenticated:
			v.finish(err)
		default:
			http.Redirect(w, r, Root+"sign-in?"+url.Values{"next": {r.URL.RequestURI()}}.Encode(), http.StatusSeeOther)
		}
	}
}

// finish shows the error of a handler, if it had one, with any form that was sent.
func (v *visit) finish(err error) {
	if err == nil {
		return
	}
	f := failureOf(err)
	if _, known := status.FromError(err); !known && !errors.Is(err, context.Canceled) && f.status >= http.StatusInternalServerError {
		v.Log.Error("a page of the console failed", "path", v.r.URL.Path, "error", err)
	}
	v.status, v.Title, v.subject = f.status, f.Heading(), subject{}
	if err := v.render("error", f); err != nil {
		http.Error(v.w, f.Message, f.status)
	}
}

func notFound(*visit) error { return status.Error(codes.NotFound, "the console has no such page") }

// Query returns a parameter of the page's URL.
func (v *visit) Query(name string) string { return v.r.URL.Query().Get(name) }

// With returns the page's URL with some parameters changed, given as pairs. An empty value removes one.
func (v *visit) With(pairs ...string) string {
	query := v.r.URL.Query()
	query.Del("done")
	query.Del("change")
	for i := 0; i+1 < len(pairs); i += 2 {
		if query.Del(pairs[i]); pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return (&url.URL{Path: v.r.URL.Path, RawQuery: query.Encode()}).String()
}

// notices are what a page can say after a write. A URL only picks one, so no link can put words in the console's mouth.
var notices = map[string]string{
	"saved": "Saved.", "created": "Created.", "deleted": "Deleted.", "restored": "Restored.", "moved": "Moved.", "checked": "DNS has been checked.",
	"revoked": "The token is revoked.", "suspended": "The tenant is suspended.", "resumed": "The tenant is resumed.", "dismissed": "Dismissed.",
	"delivered": "The receiver accepted the message.", "rolled-back": "Rolled back.",
}

// Notice returns what to say of the write that has led to this page.
func (v *visit) Notice() string {
	if v.r.Method != http.MethodGet {
		return ""
	}
	return notices[v.Query("done")]
}

// done sends the browser on after a write. With a change token, the next page follows that until it is in effect.
func (v *visit) done(to, notice, changeToken string) error {
	next, err := url.Parse(to)
	if err != nil {
		return err
	}
	query := next.Query()
	if query.Set("done", notice); changeToken != "" {
		query.Set("change", changeToken)
	}
	next.RawQuery = query.Encode()
	http.Redirect(v.w, v.r, next.String(), http.StatusSeeOther)
	return nil
}

// changeProgress says how far a write has come. The page that it is in asks again until that is settled.
func changeProgress(v *visit) error {
	progress, err := v.api.GetChangeStatus(v.ctx, &pb.GetChangeStatusRequest{ChangeToken: v.Query("token")})
	if err != nil {
		return err
	}
	v.Title = "Progress of a change"
	return v.render("change", progress)
}
