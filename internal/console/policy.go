package console

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/policy"
	"github.com/shingle-proxy/shingle/internal/site/sitefile"
)

// A slot is the one of a resource's two policies that a page is about.
type slot struct {
	*pb.Policy // never nil
	// OfTenant says which, and Other is the one that also applies, as a file.
	OfTenant bool
	Other    string
	etag     string
}

func (v *visit) slot() (slot, error) {
	both, err := v.api.GetPolicies(v.ctx, &pb.GetPoliciesRequest{Resource: v.Name()})
	if err != nil {
		return slot{}, err
	}
	s := slot{OfTenant: !v.User.IsPlatform() || v.Query("of") == "tenant", etag: both.GetEtag()}
	own, other := both.GetPlatformPolicy(), both.GetTenantPolicy()
	if s.OfTenant {
		own, other = other, own
	}
	s.Policy = cmp.Or(own, new(pb.Policy))
	if other = withoutPages(other); proto.Size(other) > 0 {
		text, err := sitefile.Format(other)
		s.Other = string(text)
		return s, err
	}
	return s, nil
}

// withoutPages returns the part of p that the form for rules is about.
func withoutPages(p *pb.Policy) *pb.Policy {
	if p = proto.CloneOf(p); p != nil {
		p.Pages = nil
	}
	return p
}

// masked returns the rules of p, where each password only says whether it is the stored one.
func masked(p, stored *pb.Policy) *pb.Policy {
	p = withoutPages(p)
	for user, password := range p.GetPasswords() {
		if p.Passwords[user] = "(a new password)"; password == stored.GetPasswords()[user] {
			p.Passwords[user] = "(the stored password)"
		}
	}
	return p
}

func (v *visit) saveSlot(s slot, next *pb.Policy) error {
	saved, err := v.api.SetPolicy(v.ctx, &pb.SetPolicyRequest{Resource: v.Name(), Policy: next, AsTenant: s.OfTenant, Etag: s.etag})
	if err != nil {
		return err
	}
	return v.done(v.With(), "saved", saved.GetChangeToken())
}

type policyForm struct {
	slot
	Base   string
	Groups []fieldGroup
	// Overwrites is what saving would change, after a conflict.
	Overwrites []diffLine
}

func policyPage(v *visit) error {
	s, err := v.slot()
	if err != nil {
		return err
	}
	p := policyForm{slot: s, Base: v.Form.Base(digest(withoutPages(s.Policy))), Groups: policyFields(v, s.Policy)}
	if typed, err := typedPolicy(v, s.Policy); v.Form.Conflicted() && err == nil {
		p.Overwrites = diff(masked(s.Policy, s.Policy), masked(typed, s.Policy))
	}
	v.Title = "Policy"
	return v.render("policy", p)
}

func savePolicy(v *visit) error {
	s, err := v.slot()
	if err != nil {
		return err
	}
	if v.Form.Get("base") != digest(withoutPages(s.Policy)) {
		return errConflict
	}
	next, err := typedPolicy(v, s.Policy)
	if err != nil {
		return err
	}
	return v.saveSlot(s, next)
}

var pageLabels = map[string]string{
	"401": "401 Password needed", "403": "403 Forbidden", "404": "404 Not found", "413": "413 Too large", "429": "429 Too many requests",
	"502": "502 Bad gateway", "503": "503 Unavailable", "504": "504 Timed out",
	policy.AnyError: "Any other error", policy.Maintenance: "Maintenance", policy.Pending: "Not live yet", policy.Suspended: "Suspended",
}

type pagesForm struct {
	slot
	Pages       []pageLink
	Label, HTML string
	Base        string
}

type pageLink struct {
	Label, URL   string
	Set, Current bool
}

func (v *visit) pageKey() string { return cmp.Or(v.Query("page"), policy.AnyError) }

func errorPages(v *visit) error {
	s, err := v.slot()
	if err != nil {
		return err
	}
	key := v.pageKey()
	if !slices.Contains(policy.PageKeys, key) {
		return notFound(v)
	}
	html := s.GetPages()[key]
	p := pagesForm{slot: s, Label: pageLabels[key], HTML: html, Base: v.Form.Base(digestOf([]byte(html)))}
	for _, each := range policy.PageKeys {
		p.Pages = append(p.Pages, pageLink{pageLabels[each], v.With("page", each), s.GetPages()[each] != "", each == key})
	}
	v.Title = "Pages"
	return v.render("pages", p)
}

func saveErrorPage(v *visit) error {
	return v.editPages(func(pages map[string]string) { pages[v.pageKey()] = v.Form.text("pages") })
}

func removeErrorPage(v *visit) error {
	if ok, err := v.confirmed("Remove this page?", "Remove", "Its HTML will be erased.", "Visitors will get the page of a wider level, or the built-in one."); !ok {
		return err
	}
	return v.editPages(func(pages map[string]string) { delete(pages, v.pageKey()) })
}

func (v *visit) editPages(edit func(map[string]string)) error {
	s, err := v.slot()
	if err != nil {
		return err
	}
	if v.Form.Get("base") != digestOf([]byte(s.GetPages()[v.pageKey()])) {
		return errConflict
	}
	next := proto.CloneOf(s.Policy)
	next.Pages = make(map[string]string)
	maps.Copy(next.GetPages(), s.GetPages())
	edit(next.GetPages())
	return v.saveSlot(s, next)
}

// previewPage answers with HTML that a tenant may have written. The sandbox gives it an origin of
// its own and no script, and it can load nothing, even if it is opened outside its frame.
func previewPage(v *visit) error {
	v.w.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:; frame-ancestors 'self'")
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = io.WriteString(v.w, strings.ReplaceAll(v.Form.text("pages"), "{{request_id}}", "0d9c3f6e-5b1a-4c7e-9a42-7e1f08b6d2c5"))
	return nil
}
