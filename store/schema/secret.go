package schema

import "github.com/shingle-proxy/shingle/internal/model"

// A secret is sealed together with a context that names its record, so it is of no use when
// copied into another. Stored secrets depend on these texts, so they can never change.

// AuthorityContext is that of the local CA's key.
const AuthorityContext = "authority"

// TicketContext is that of the keys of session tickets.
const TicketContext = "tickets"

// DomainContext returns that of the key of d's certificate.
func DomainContext(d *model.Domain) string { return "domain/" + d.GetHostname() + "/" + d.GetTenant() }

// OrderContext returns that of the key of o's attempt.
func OrderContext(o *model.Order) string {
	return "order/" + o.GetHostname() + "/" + Number(o.GetDomainUid())
}

// AccountContext returns that of the key of an ACME account.
func AccountContext(id uint64) string { return "account/" + Number(id) }

func domainSecret(d *model.Domain) (*model.Sealed, string) {
	return d.GetCertificate().GetKey(), DomainContext(d)
}

func deletedSecret(k *model.DeletedDomain) (*model.Sealed, string) {
	return domainSecret(k.GetDomain())
}

func orderSecret(o *model.Order) (*model.Sealed, string) {
	return o.GetAttempt().GetKey(), OrderContext(o)
}

func accountSecret(a *model.Account) (*model.Sealed, string) {
	return a.GetKey(), AccountContext(a.GetId())
}

func authoritySecret(a *model.Authority) (*model.Sealed, string) { return a.GetKey(), AuthorityContext }

func ticketSecret(k *model.TicketKeys) (*model.Sealed, string) { return k.GetKeys(), TicketContext }

// SiteContext returns that of the secrets of any version of a site.
func SiteContext(site model.Key) string { return site.String() }

// RulesContext returns that of the secrets of r.
func RulesContext(r *model.Rules) string { return r.Key().String() }

func siteSecrets(s *model.Site) ([]*model.Sealed, string) {
	return []*model.Sealed{s.GetSecrets(), s.GetLastGood().GetSecrets()}, SiteContext(s.Key())
}

func historySecrets(e *model.HistoryEntry) (*model.Sealed, string) {
	key, _ := model.ParseKey(e.GetSite())
	return e.GetVersion().GetSecrets(), SiteContext(key)
}

func rulesSecrets(r *model.Rules) (*model.Sealed, string) { return r.GetSecrets(), RulesContext(r) }

// WebhookContext returns that of the keys that sign w's messages.
func WebhookContext(w *model.Webhook) string { return "webhook/" + w.Owner() + "/" + w.GetId() }

func webhookSecrets(w *model.Webhook) ([]*model.Sealed, string) {
	return []*model.Sealed{w.GetKey(), w.GetPreviousKey()}, WebhookContext(w)
}
