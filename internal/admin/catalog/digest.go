package catalog

import (
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
	"github.com/shingle-proxy/shingle/store/schema"
)

// The prefixes of the usage records that lists show.
var (
	tenantUsages = schema.Usages.Key(string(model.KindTenant))
	siteUsages   = schema.Usages.Key(string(model.KindSite))
)

// classes returns the prefixes of the keys that have digests, and of some others.
func classes() []string {
	return []string{schema.Claims.Key(), schema.Deleted.Key(), schema.Domains.Key(), schema.Statuses.Key(), siteUsages, tenantUsages}
}

// covers reports whether a key of the store has a digest for as long as it has a value.
func covers(key string) bool {
	switch schema.KindOf(key) {
	case schema.Domains, schema.Claims, schema.Statuses, schema.Deleted, schema.Tenants, schema.Sites:
		return true
	}
	return strings.HasPrefix(key, tenantUsages) || strings.HasPrefix(key, siteUsages)
}

// An entry is all that the file has for one record. The zero entry is that of no record.
type entry struct {
	// digest is the record as it is stored, less its secrets and whatever is large. It has all
	// that a filter can ask about, and is its own digest.
	digest []byte
	cells  []cell
}

// digest returns the entry of a key that the catalog covers. Its value is nil if it has none.
func digest(key string, value []byte) (e entry, err error) {
	if value == nil {
		return entry{}, nil
	}
	record, err := schema.KindOf(key).Decode(value)
	if err != nil {
		return entry{}, err
	}
	switch r := record.(type) {
	case *model.Domain:
		trimDomain(r)
		e.cells = domainRow(r, wellUntil(r)).cells(Domains, r.Key().Partition(), "")
	case *model.DeletedDomain:
		trimDomain(r.GetDomain())
		id := key[strings.LastIndexByte(key, '/')+1:]
		variant := strings.TrimPrefix(id, r.GetDomain().GetHostname())
		e.cells = domainRow(r.GetDomain(), r.GetPurgeUnixMilli()).cells(Deleted, model.PartitionOf(r.GetDomain().GetTenant()), variant)
	case *model.Status:
		_, claim, _ := strings.Cut(key[len(schema.Statuses.Key()):], "/")
		e.cells = trouble(strings.Replace(claim, "/", separator, 1), key, true)
		trimStatus(r)
	case *model.Tenant:
		row := &Row{Name: []byte(r.GetId()), Tenant: []byte(r.GetId()), Alias: []byte(Fold(r.GetDisplayName()))}
		e.cells = append(row.cells(Tenants, r.Key().Partition(), ""), trouble(r.GetId(), key, r.GetSuspended())...)
	case *model.Site:
		trimSite(r)
		row := &Row{Name: []byte(r.Key().ID), Tenant: []byte(r.GetTenant())}
		e.cells = append(row.cells(Sites, r.Key().Partition(), ""), trouble(r.Key().ID, key, r.GetTrial().GetRejection() != nil)...)
	case *model.Usage:
		r.OriginIds, r.DeletedChains = nil, nil
		if site, ok := strings.CutPrefix(key, siteUsages); ok {
			_, id, _ := strings.Cut(site, "/")
			e.cells = trouble(id, key, r.GetOriginFault() != nil)
		}
	}
	e.digest, err = schema.Encode(record)
	return e, err
}

func domainRow(d *model.Domain, until int64) *Row {
	row := &Row{Name: []byte(d.GetHostname()), Tenant: []byte(d.GetTenant()), until: until}
	if site := d.GetSite(); site != nil {
		row.Site = []byte(site.Key().ID)
	}
	if strings.Contains(d.GetHostname(), "xn--") {
		if name, err := hostname.Parse(d.GetHostname()); err == nil {
			row.Alias = []byte(name.Unicode())
		}
	}
	return row
}

// trouble returns the cell by which the record at key says that something may be amiss with the
// domains of a subject, if it does say so. The subject is a tenant, a site, or a row's [Row.Key].
func trouble(subject, key string, amiss bool) []cell {
	if !amiss {
		return nil
	}
	return []cell{{troubles, subject + separator + key, []byte{}}}
}

// What a domain's row has in place of a time, if the domain has no certificate that it is served with.
const (
	neverWell     = 0
	wellIfBorrows = 1
)

// wellUntil returns the time, in Unix milliseconds, before which d itself gives no cause for a problem.
func wellUntil(d *model.Domain) int64 {
	switch {
	case !d.Verified() || d.GetRejection() != nil:
		return neverWell
	case d.GetCertificate() == nil:
		return wellIfBorrows
	}
	until := d.GetCertificate().ReplaceTime()
	if renewal, managed := schedule.RenewTime(d); managed {
		until = timeutil.Earlier(until, renewal)
	}
	// Some problems, such as a name that no CA would take, are there before any renewal is due.
	if until.UnixMilli() <= wellIfBorrows || len(new(schedule.Rules).Explain(until.Add(-time.Millisecond), d, nil)) > 0 {
		return neverWell
	}
	return until.UnixMilli()
}

func trimDomain(d *model.Domain) {
	if d == nil {
		return
	}
	d.Survey, d.MovedFrom = nil, nil
	if d.GetMeta() != nil {
		d.Meta.RequestDigest = nil
	}
	if c := d.GetCertificate(); c != nil {
		c.Leaf, c.Key, c.ChainId = nil, nil, ""
	}
}

func trimStatus(s *model.Status) {
	for _, p := range append(s.GetChecker(), s.GetIssuer()) {
		if p != nil {
			p.Message, p.Expected, p.Seen = "", nil, nil
		}
	}
}

func trimSite(s *model.Site) {
	s.Config, s.Secrets = trimConfig(s.GetConfig()), nil
	if v := s.GetLastGood(); v != nil {
		v.Config, v.Secrets = trimConfig(v.GetConfig()), nil
	}
}

// trimConfig keeps whether c has raw fields, on which the state of its version depends, and
// whether it serves plain HTTP, on which a problem of its domains does.
func trimConfig(c *shinglev1.SiteConfig) *shinglev1.SiteConfig {
	trimmed := new(shinglev1.SiteConfig)
	if model.HasRawFields(c) {
		trimmed.Envoy = &structpb.Struct{Fields: map[string]*structpb.Value{"": structpb.NewNullValue()}}
	}
	if p := c.GetPolicy(); p != nil && p.PlainHttp != nil {
		trimmed.Policy = &shinglev1.Policy{PlainHttp: new(p.GetPlainHttp())}
	}
	return trimmed
}
