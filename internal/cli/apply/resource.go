package apply

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/cli/redirectfile"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/site/secrets"
	"github.com/shingle-proxy/shingle/internal/site/sitefile"
)

// A resource is one as the files declare it.
type resource struct {
	name name
	at   place
	// parts has the files that its config and policies are in, if they are apart, by their keys.
	parts map[string]place
	// declared has only the update_fields of a webhook.
	declared *shinglev1.Declaration
	webhook  *shinglev1.Webhook
}

// resource reads an item of a list.
func (r *reader) resource(k kind, item sitefile.Node) {
	before := len(r.faults)
	fields, err := item.Fields()
	if !r.note(r.file, err) {
		return
	}
	given := make(map[string]sitefile.Node)
	for _, f := range fields {
		switch given[f.Key] = f.Node; {
		case !slices.Contains(keys[k], f.Key):
			r.note(r.file, f.Unknown(keys[k]))
		case f.IsNull(): // more likely a template that came out empty than a wish to clear it
			r.note(r.file, f.Errorf(`has no value; give one, which may be "", [] or {}, or remove it`))
		}
	}
	if len(r.faults) > before {
		return
	}
	n, site, err := identify(k, item, given)
	if !r.note(r.file, err) {
		return
	}
	res := &resource{name: n, at: place{r.file, item}, declared: new(shinglev1.Declaration)}
	m := res.blank(site)
	for _, f := range fields {
		r.field(res, m, f)
	}
	if len(r.faults) == before {
		r.resources = append(r.resources, res)
	}
}

// identify returns the name of a resource, and that of a domain's site if it has one.
func identify(k kind, item sitefile.Node, given map[string]sitefile.Node) (n name, site string, _ error) {
	text := make(map[string]string)
	for _, key := range []string{nameKey, tenantKey, "site"} {
		if node, ok := given[key]; ok {
			var err error
			if text[key], err = node.Text(); err != nil {
				return n, "", err
			}
		}
	}
	at, named := given[nameKey]
	tenant, owned := text[tenantKey]
	switch {
	case !named:
		return n, "", item.Errorf("has no name")
	case owned && !model.ValidID(tenant):
		return n, "", given[tenantKey].Errorf("%v", errID)
	case k == siteKind:
		n, ok := parseSite(text[nameKey], "")
		if !ok {
			return n, "", at.Errorf("%v", errSite)
		}
		return n, "", nil
	case k != domainKind && !model.ValidID(text[nameKey]):
		return n, "", at.Errorf("%v", errID)
	case k == tenantKind:
		return tenantName(text[nameKey]), "", nil
	case k == webhookKind:
		return name{k, cmp.Or(tenant, noTenant), text[nameKey]}, "", nil
	}

	host, err := hostname.Parse(text[nameKey])
	if err != nil {
		return n, "", at.Errorf("%v", err)
	}
	if node, ok := given["site"]; ok {
		s, ok := parseSite(text["site"], tenant)
		if !ok {
			return n, "", node.Errorf("%v", errSite)
		}
		tenant, site = cmp.Or(tenant, s.tenant), s.full()
	}
	if tenant == "" {
		return n, "", item.Errorf("has neither a site nor a tenant; give `site: TENANT/SITE`, or a tenant and a redirect")
	}
	return name{k, tenant, host.String()}, site, nil
}

var errSite = errors.New("must be TENANT/SITE, such as acme/web, in lower-case letters, digits and inner hyphens")

// parseSite also takes a full name, and the id alone of a site of tenant.
func parseSite(text, tenant string) (n name, ok bool) {
	if owner, id, qualified := strings.Cut(text, "/"); !qualified {
		n = name{siteKind, tenant, text}
	} else if n = parseName(text); n.kind != siteKind {
		n = name{siteKind, owner, id}
	}
	return n, model.ValidID(n.tenant) && model.ValidID(n.id)
}

// blank gives res its message, and returns that.
func (res *resource) blank(site string) proto.Message {
	switch d, full := res.declared, res.name.full(); res.name.kind {
	case tenantKind:
		d.Resource = &shinglev1.Declaration_Tenant{Tenant: &shinglev1.Tenant{Name: full}}
		return d.GetTenant()
	case siteKind:
		d.Resource = &shinglev1.Declaration_Site{Site: &shinglev1.Site{Name: full}}
		return d.GetSite()
	case domainKind:
		d.Resource = &shinglev1.Declaration_Domain{Domain: &shinglev1.Domain{Name: full, Site: site}}
		return d.GetDomain()
	default:
		res.webhook = &shinglev1.Webhook{Name: full}
		return res.webhook
	}
}

// field reads one into res, whose message is m.
func (r *reader) field(res *resource, m proto.Message, f sitefile.Field) {
	d, field := res.declared, f.Key
	switch {
	case f.Key == nameKey, f.Key == tenantKey:
		return
	case f.Key == policyKey:
		d.PlatformPolicy = new(shinglev1.Policy)
		r.policy(res, f, d.GetPlatformPolicy())
		return
	case f.Key == tenantPolicyKey:
		d.TenantPolicy = new(shinglev1.Policy)
		r.policy(res, f, d.GetTenantPolicy())
		return
	case f.Key == redirectsKey:
		d.Redirects = r.redirects(res, f)
		return
	case f.Key == "site": // which came with the name
	case f.Key == "config":
		d.GetSite().Config = new(shinglev1.SiteConfig)
		if at, ok := r.part(res, f, d.GetSite().GetConfig()); ok {
			secrets.Rewrite(d.GetSite().GetConfig(), r.expander(at))
		}
	case f.Key == "redirect" && f.IsText():
		d.GetDomain().Redirect = new(shinglev1.DomainRedirect)
		r.note(r.file, f.DecodeField(d.GetDomain().GetRedirect(), "hostname"))
	case f.Key == verifiedKey:
		field = "vouched"
		fallthrough
	default:
		r.note(r.file, f.DecodeField(m, field))
	}
	d.UpdateFields = append(d.UpdateFields, field)
}

func (r *reader) policy(res *resource, f sitefile.Field, p *shinglev1.Policy) (ok bool) {
	at, ok := r.part(res, f, p)
	secrets.Rewrite(p, r.expander(at))
	return ok
}

// part reads m from f, or from the file that f names.
func (r *reader) part(res *resource, f sitefile.Field, m proto.Message) (at place, ok bool) {
	at = place{r.file, f.Node}
	if f.IsText() {
		if at.file, ok = r.named(f, documentEndings); !ok {
			return at, false
		}
		documents, err := sitefile.Documents(at.file.data, maxBytes)
		if err == nil && len(documents) != 1 {
			err = fmt.Errorf("it has %d documents, and the %s of %s is one", len(documents), f.Key, res.name)
		}
		if !r.note(at.file, err) {
			return at, false
		}
		if at.Node = documents[0]; res.parts == nil {
			res.parts = make(map[string]place)
		}
		res.parts[f.Key] = at
	}
	return at, r.note(at.file, at.Decode(m))
}

// named returns the file whose path f is.
func (r *reader) named(f sitefile.Field, endings []string) (_ *file, ok bool) {
	path, _ := f.Text()
	named, err := r.include(r.file, path, endings)
	if err != nil {
		return nil, r.note(r.file, f.Errorf("%v", err))
	}
	return named, true
}

func (r *reader) redirects(res *resource, f sitefile.Field) *shinglev1.RedirectList {
	list := new(shinglev1.RedirectList)
	if !f.IsText() {
		r.note(r.file, f.DecodeField(list, "redirects"))
		return list
	}
	sheet, ok := r.named(f, sheetEndings)
	if !ok {
		return nil
	}
	var domain hostname.Name
	if res.name.kind == domainKind {
		domain, _ = hostname.Parse(res.name.id) // as it has been before
	}
	list, err := redirectfile.Parse(sheet.data, domain)
	r.note(sheet, err)
	return list
}

var variable = regexp.MustCompile(`\$\{\w+\}`)

// expander returns what fills in the variables of the secrets at a place. Other text is left
// alone, as a diff would show what was put there.
func (r *reader) expander(at place) func(path, secret string) string {
	return func(path, secret string) string {
		return variable.ReplaceAllStringFunc(secret, func(reference string) string {
			value := r.getenv(strings.Trim(reference, "${}"))
			if value == "" {
				r.note(at.file, fmt.Errorf("line %d: %s: the variable %s is not set, or is empty", at.LineOf(path), path, reference))
			}
			return value
		})
	}
}

// apiPath splits a line of the API's message, if it starts with a field's path.
var apiPath = regexp.MustCompile(`^(?:(?:tenant|site|domain|webhook)\.)?([a-z_]+)((?:\.\w+|\[\d+\]|\["(?:[^"\\]|\\.)*"\])*): (.*)$`)

// fileKeys has the keys of the fields that a file spells otherwise.
var fileKeys = map[string]string{"platform_policy": policyKey, "deployment_policy": policyKey, "vouched": verifiedKey}

// blame notes why the API has refused res, by the lines of the fields at fault.
func (res *resource) blame(faults *Faults, code codes.Code, message string) {
	for text := range strings.SplitSeq(message, "\n") {
		m := apiPath.FindStringSubmatch(text)
		if m == nil {
			faults.addf(code, "%s: %s: %s", res.at, res.name, text)
			continue
		}
		key, rest := cmp.Or(fileKeys[m[1]], m[1]), m[2]
		if key == redirectsKey { // whose message has the list as its one field
			rest = strings.TrimPrefix(rest, ".redirects")
		}
		at, within := res.at, key+rest
		if part, apart := res.parts[key]; apart {
			at, within = part, rest
		} else if res.name.kind == deploymentKind {
			within = rest
		}
		faults.addf(code, "%s: line %d: %s: %s: %s", at.file, at.LineOf(within), res.name, key+rest, m[3])
	}
}
