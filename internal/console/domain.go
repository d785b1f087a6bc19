package console

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
)

const (
	customerMustAct = "problems.actor:TENANT"
	platformMustAct = "problems.actor:OPERATOR"
	// A date would not do, as some certificates last only six days.
	nearItsEnd = "(problems.code:UPLOAD_EXPIRING OR problems.code:RENEWAL_FAILING)"
)

func listDomains(v *visit) error {
	term, choices := filterOf(v, []choice{
		{"", "All domains", ""},
		{"active", "Served", "state = ACTIVE"},
		{"unverified", "Awaiting proof", "state = PENDING_VERIFICATION"},
		{"uncertified", "Awaiting certificate", "state = PENDING_CERTIFICATE"},
		{"customer", "The customer must act", customerMustAct},
		{"platform", "The platform must act", platformMustAct},
		{"expiring", "Certificate near its end", nearItsEnd},
		{"deleted", "Deleted", "state = DELETED"},
	})
	if site := v.Query("site"); site != "" {
		term = allOf(term, "site = "+strconv.Quote(site))
	}
	fetch := func(size int32, token string) (batch[*pb.Domain], error) {
		return v.fetchDomains(&pb.ListDomainsRequest{
			Parent: v.tenantName(), Query: strings.TrimSpace(v.Query("q")), Filter: term, ShowDeleted: v.Query("show") == "deleted", PageSize: size, PageToken: token,
		})
	}
	l, err := newList(v, fetch, []column[*pb.Domain]{
		{"Domain", "name", false, by((*pb.Domain).GetHostname)},
		{"Status", "status", false, by(func(d *pb.Domain) string { return domainStatus(d).Text })},
		{"Tenant", "tenant", true, by((*pb.Domain).GetName)},
		{"Serves", "site", true, by((*pb.Domain).GetSite)},
		{"Certificate ends", "ends", true, by(func(d *pb.Domain) int64 { return d.GetCertificate().GetExpireTime().GetSeconds() })},
		{"Added", "added", true, byTime((*pb.Domain).GetCreateTime)},
	}...)
	if err != nil {
		return err
	}
	v.Title = "Domains"
	return v.render("domains", listPage[*pb.Domain]{l, choices})
}

type domainPage struct {
	Steps   []step
	Records []record
	// Settled says that nothing is about to change by itself, so the page need not ask again.
	Settled bool
}

// A step is a stage on a domain's way from its claim to its visitors. Its state is "done", "now" or "later".
type step struct{ Label, Detail, State string }

// A record is one that the customer is to set, with what DNS has in its place.
type record struct {
	*pb.DnsRecord
	Wrong bool
	Seen  []*pb.DnsRecord
}

func domainOverview(v *visit) error {
	d := v.Domain
	v.Title = "Overview"
	return v.render("domain", domainPage{stepsOf(d), recordsOf(d), d.GetState() == pb.Domain_DELETED || domainStatus(d).Tone == "good"})
}

func stepsOf(d *pb.Domain) []step {
	steps := []step{
		{Label: "Claimed", Detail: when(d.GetCreateTime()).Relative},
		{Label: "Ownership proved", Detail: words(d.GetProof())},
		{Label: "Certificate", Detail: words(d.GetCertificate().GetSource())},
		{Label: "Live"},
	}
	reached := map[pb.Domain_State]int{pb.Domain_PENDING_VERIFICATION: 1, pb.Domain_PENDING_CERTIFICATE: 2, pb.Domain_ACTIVE: 3}[d.GetState()]
	if status := domainStatus(d); status.Tone == "good" {
		reached = len(steps)
	} else if reached == 3 {
		steps[3].Detail = status.Text
	}
	for i := range steps {
		steps[i].State = []string{"done", "now", "later"}[cmp.Compare(i, reached)+1]
	}
	return steps
}

func recordsOf(d *pb.Domain) (records []record) {
	find := func(r *pb.DnsRecord) *record {
		i := slices.IndexFunc(records, func(have record) bool {
			return have.GetName() == r.GetName() && have.GetType() == r.GetType() && have.GetValue() == r.GetValue()
		})
		if i < 0 {
			i, records = len(records), append(records, record{DnsRecord: r})
		}
		return &records[i]
	}
	for _, r := range d.GetDnsRecords() {
		find(r)
	}
	for _, p := range d.GetProblems() {
		for _, expected := range p.GetExpected() {
			r := find(expected)
			r.Wrong = true
			if seen := slices.DeleteFunc(slices.Clone(p.GetSeen()), func(s *pb.DnsRecord) bool { return s.GetName() != r.GetName() }); len(seen) > 0 {
				r.Seen = seen
			}
		}
	}
	return records
}

func checkDomain(v *visit) error {
	if _, err := v.api.CheckDomain(v.ctx, &pb.CheckDomainRequest{Name: v.Name()}); err != nil {
		return err
	}
	return v.done(v.With(), "checked", "")
}

func createSetupLink(v *visit) error {
	req := &pb.CreateSetupLinkRequest{Name: v.Name()}
	if twin, ok := twinOf(v.r.PathValue("domain")); ok {
		_, err := v.api.GetDomain(v.ctx, &pb.GetDomainRequest{Name: v.tenantName() + "/domains/" + twin})
		req.WithWww = err == nil
	}
	created, err := v.api.CreateSetupLink(v.ctx, req)
	if err != nil {
		return err
	}
	return v.handOut("A set-up link for "+strings.Join(created.GetHostnames(), " and "), handout{
		"Link", created.GetUrl(), "Send this to whoever keeps the domain's DNS. It shows them the records to set, and nothing else. It expires " +
			when(created.GetExpireTime()).Relative + ".", v.With(),
	})
}

func explain(v *visit) (err error) {
	var explanation *pb.Explanation
	if url := v.Query("url"); url != "" {
		v.Form.typed = v.r.URL.Query()
		explanation, err = v.api.ExplainUrl(v.ctx, &pb.ExplainUrlRequest{
			Url: v.Form.Get("url"), Method: v.Form.Get("method"), ClientIp: v.Form.Get("client_ip"), Country: v.Form.Get("country"), Tenant: v.tenantName(),
		})
	}
	if err != nil {
		v.Form.Failure = failureOf(err)
	}
	v.Title = "Explain"
	return v.render("explain", struct {
		*pb.Explanation
		Example string
	}{explanation, "https://" + strings.Replace(v.Domain.GetHostname(), "*", "www", 1) + "/"})
}
