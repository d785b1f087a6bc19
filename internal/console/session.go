package console

import (
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
)

// Keys seal a secret together with a context, without which it does not open.
type Keys interface {
	Seal(secret []byte, context string) *model.Sealed
	Open(sealed *model.Sealed, context string) ([]byte, error)
}

// A pass is a kind of secret that a browser holds for a time, and cannot read or alter.
// No shard keeps anything of a session, so any of them can serve its next request.
type pass struct {
	name string
	life time.Duration
}

var (
	session    = pass{"shingle_session", 12 * time.Hour}
	ssoState   = pass{"shingle_sso", 10 * time.Minute}
	signInLink = pass{"shingle_link", 12 * time.Hour}
)

func (p pass) seal(keys Keys, secret string) string {
	until := strconv.FormatInt(time.Now().Add(p.life).Unix(), 10)
	sealed := keys.Seal([]byte(secret), "console/"+p.name+"/"+until)
	return until + "." + sealed.GetKeyId() + "." + base64.RawURLEncoding.EncodeToString(sealed.GetBox())
}

// open returns "" for a text that is forged or past its time.
func (p pass) open(keys Keys, text string) string {
	parts := strings.Split(text, ".")
	until, err := strconv.ParseInt(parts[0], 10, 64)
	if len(parts) != 3 || err != nil || time.Now().Unix() > until {
		return ""
	}
	box, _ := base64.RawURLEncoding.DecodeString(parts[2]) // one that is damaged does not open
	secret, _ := keys.Open(&model.Sealed{KeyId: parts[1], Box: box}, "console/"+p.name+"/"+parts[0])
	return string(secret)
}

// keep gives the browser a cookie with a secret, or takes the cookie away if that is empty.
func (c *console) keep(w http.ResponseWriter, r *http.Request, p pass, secret string) {
	cookie := &http.Cookie{
		Name: p.name, Path: Root, MaxAge: -1, HttpOnly: true, Secure: r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
		SameSite: http.SameSiteLaxMode, // a strict cookie would not come back from an identity provider
	}
	if secret != "" {
		cookie.Value, cookie.MaxAge = p.seal(c.Keys, secret), int(p.life.Seconds())
	}
	http.SetCookie(w, cookie)
}

func (c *console) kept(r *http.Request, p pass) string {
	cookie, err := r.Cookie(p.name)
	if err != nil {
		return ""
	}
	return p.open(c.Keys, cookie.Value)
}

// SignInPath returns the path and query of a link that signs in with a token, for 12 hours.
func SignInPath(keys Keys, secret string) string {
	return Root + "sign-in?link=" + signInLink.seal(keys, secret)
}

func (c *console) routeSessions(mux *http.ServeMux) {
	mux.HandleFunc("GET "+Root+"sign-in", func(w http.ResponseWriter, r *http.Request) {
		switch link := r.FormValue("link"); {
		case link == "":
			c.askToSignIn(w, r, http.StatusOK, "")
		case signInLink.open(c.Keys, link) == "":
			c.askToSignIn(w, r, http.StatusUnauthorized, "That link has expired, or is not from this deployment.")
		default:
			c.signIn(w, r, signInLink.open(c.Keys, link), "")
		}
	})
	mux.HandleFunc("POST "+Root+"sign-in", func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, smallForm)
		c.signIn(w, r, strings.TrimSpace(r.PostFormValue("token")), r.PostFormValue("next"))
	})
	mux.HandleFunc("POST "+Root+"sign-out", c.signOut)
	if c.SSO != nil {
		mux.HandleFunc("GET "+Root+"sso", c.beginSSO)
		mux.HandleFunc("GET "+Root+"sso/callback", c.finishSSO)
	}
}

type signInPage struct {
	Problem, Next string
	SSO           bool
}

func (c *console) askToSignIn(w http.ResponseWriter, r *http.Request, status int, problem string) {
	v := &visit{console: c, w: w, r: r, status: status, Title: "Sign in"}
	v.finish(v.render("sign-in", signInPage{problem, within(r.FormValue("next")), c.SSO != nil}))
}

func (c *console) signIn(w http.ResponseWriter, r *http.Request, secret, next string) {
	if _, err := whoHas(r.Context(), c.Dial(r, secret)); err != nil {
		f := failureOf(err)
		c.askToSignIn(w, r, f.status, sentence(f.Message))
		return
	}
	c.keep(w, r, session, secret)
	http.Redirect(w, r, within(next), http.StatusSeeOther)
}

// within returns next if that is a page of the console, so that no link can send a person elsewhere.
func within(next string) string {
	if u, err := url.Parse(next); err != nil || !strings.HasPrefix(next, Root) || strings.Contains(u.Path, "..") || strings.Contains(u.Path, `\`) {
		return Root
	}
	return next
}

// signOut revokes a token that was made for this session. One that was pasted in has other uses.
func (c *console) signOut(w http.ResponseWriter, r *http.Request) {
	conn := c.Dial(r, c.kept(r, session))
	if self, err := whoHas(r.Context(), conn); err == nil && self.GetPerson() != "" {
		if _, err := pb.NewTokenServiceClient(conn).DeleteToken(r.Context(), &pb.DeleteTokenRequest{Name: self.GetName()}); err != nil {
			c.Log.Warn("cannot revoke the token of a person who has signed out; it will expire", "error", err)
		}
	}
	c.keep(w, r, session, "")
	http.Redirect(w, r, Root+"sign-in", http.StatusSeeOther)
}

func (c *console) beginSSO(w http.ResponseWriter, r *http.Request) {
	authorize, state, err := c.SSO.Begin(r.Context())
	if err != nil {
		c.askToSignIn(w, r, http.StatusBadGateway, sentence(err.Error()))
		return
	}
	c.keep(w, r, ssoState, url.Values{"state": {state}, "next": {within(r.FormValue("next"))}}.Encode())
	http.Redirect(w, r, authorize, http.StatusSeeOther)
}

func (c *console) finishSSO(w http.ResponseWriter, r *http.Request) {
	begun, _ := url.ParseQuery(c.kept(r, ssoState))
	c.keep(w, r, ssoState, "")
	secret, err := "", errors.New("that sign-in took too long, or began in another browser; try again")
	if begun.Has("state") {
		secret, err = c.SSO.Finish(r.Context(), begun.Get("state"), r.URL.Query())
	}
	if err != nil {
		c.askToSignIn(w, r, http.StatusForbidden, sentence(err.Error()))
		return
	}
	c.signIn(w, r, secret, begun.Get("next"))
}
