package setuppage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// A view is the part of a page that changes. Only what is copied into one can reach a visitor.
type view struct {
	// State is for the script, and for a page that embeds this one.
	State         string
	Heading, Lead string
	// Waits is set if the page is to ask again.
	Waits   bool
	Steps   []step
	Domains []domainView
	// Visit is the hostname to try, once it is live.
	Visit string
}

// These views say nothing of any domain.
var (
	unknownLink = view{State: "invalid", Heading: "This link does not work", Lead: "Check that you have copied all of it, or go back to where you got it and ask for a new one."}
	endedLink   = view{State: "expired", Heading: "This link has expired", Lead: "Go back to where you got it, and ask for a new one. Any DNS records that you have added are not affected."}
	tooFast     = view{State: "busy", Heading: "One moment, please", Lead: "This page has been opened many times in the last minute. It will load by itself shortly.", Waits: true}
	unavailable = view{State: "unavailable", Heading: "We cannot load this page just now", Lead: "The fault is on our side. This page will try again by itself.", Waits: true}
)

type step struct {
	Label         string
	Done, Current bool
}

type domainView struct {
	Name  string
	Badge badge
	// Guide says where the records go. It is nil if none is wanted, or if the domain before has said it.
	Guide   *guide
	Notes   []note
	Records []recordView
	Early   []recordView
}

type guide struct {
	provider
	Zone string
}

// A tone is a class in page.css.
type tone string

const (
	calm tone = "calm"
	good tone = "good"
	warn tone = "warn"
)

type badge struct {
	Text string
	Tone tone
}

type note struct {
	Text string
	Tone tone
	// Delete has the records that are in the way.
	Delete []*shinglev1.DnsRecord
}

type recordView struct {
	ID, Purpose, Hint string
	Found             bool
	Fields            []field
}

var purposes = map[shinglev1.DnsRecord_Purpose]string{
	shinglev1.DnsRecord_TRAFFIC:     "Sends visitors to your site",
	shinglev1.DnsRecord_OWNERSHIP:   "Shows that the domain is yours",
	shinglev1.DnsRecord_CERTIFICATE: "Lets us secure your site",
}

func viewOf(statuses []Status) view {
	var (
		v       view
		least   = live
		guided  string // the zone
		pending int
	)
	for i, s := range statuses {
		least = min(least, s.stage())
		d := s.view(i)
		for _, r := range d.Records {
			if !r.Found {
				pending++
			}
		}
		if len(d.Records) > 0 && s.zone.Name != guided {
			d.Guide, guided = &guide{recognise(s.zone.Servers), readable(s.zone.Name)}, s.zone.Name
		}
		v.Domains = append(v.Domains, d)
	}
	if least == checking && pending > 0 {
		least = needsRecords
	}
	name := v.Domains[0].Name
	v.State, v.Heading, v.Waits = least.String(), "Connect "+name, least != live
	switch least {
	case checking:
		v.Lead = "We are looking at your domain. This takes a few seconds."
	case needsRecords:
		v.Lead = "Your domain's DNS records tell browsers where to find your site. "
		switch pending {
		case 0:
			v.Lead += "We have found yours, but something is still in the way."
		case 1:
			v.Lead += "Add the record below, and we will do the rest."
		default:
			v.Lead += fmt.Sprintf("Add the %d records below, and we will do the rest.", pending)
		}
	case needsCertificate:
		v.Lead = "Your DNS records are right. We are now getting the certificate that keeps your visitors' connections secure."
	case finishing:
		v.Lead = "Your domain is connected and secure, but visitors cannot see your site yet."
	case live:
		v.Heading, v.Lead = "Your site is live", name+" is connected and secure. Keep its DNS records as they are."
		if !slices.ContainsFunc(statuses, func(s Status) bool { return s.GetRedirect() == nil }) { // nothing here is known of the target
			v.Heading = "Your domain is connected"
			v.Lead = fmt.Sprintf("%s sends its visitors to %s. Keep its DNS records as they are.", name, readable(statuses[0].GetRedirect().GetHostname()))
		}
		if host := statuses[0].GetHostname(); !strings.HasPrefix(host, "*.") {
			v.Visit = host
		}
	}
	for i, label := range []string{"Add records", "Secure", "Go live"} {
		at := needsRecords + stage(i)
		v.Steps = append(v.Steps, step{Label: label, Done: least > at, Current: max(least, needsRecords) == at})
	}
	return v
}

// view returns that of the nth domain of a page.
func (s Status) view(n int) domainView {
	d := domainView{Name: readable(s.GetHostname()), Notes: s.notes()}
	stage := s.stage()
	d.Badge = [...]badge{{"Checking", calm}, {"Waiting for records", calm}, {"Securing", calm}, {"Almost ready", calm}, {"Live", good}}[stage]
	if stage != live && slices.ContainsFunc(d.Notes, func(n note) bool { return n.Tone == warn }) {
		d.Badge = badge{"Needs attention", warn}
	}
	if stage == checking {
		return d
	}

	p := recognise(s.zone.Servers)
	show := func(list string, records []record) (views []recordView) {
		for i, r := range records {
			view := recordView{ID: fmt.Sprint(list, n, "-", i), Purpose: purposes[r.purpose], Found: r.found, Fields: p.form(s.zone.Name, r)}
			if r.kind == "CNAME" && r.name == s.zone.Name && p.apexAlias == "" {
				view.Hint = "Some providers call this type ANAME, or a flattened CNAME. If yours has none of these, contact support."
			}
			views = append(views, view)
		}
		return views
	}
	needed, early := s.records(p)
	if stage != needsRecords {
		needed = slices.DeleteFunc(needed, func(r record) bool { return r.found })
	}
	d.Records, d.Early = show("record", needed), show("early", early)
	return d
}

// notes says what is still wrong, once for each cause.
func (s Status) notes() (notes []note) {
	for _, p := range s.GetProblems() {
		slip, code := s.slip(p), p.GetCode()
		n := note{Text: cmp.Or(slip, strings.Replace(p.GetCustomerMessage(), s.GetHostname(), readable(s.GetHostname()), 1)), Tone: warn}
		switch {
		case slip != "":
		case code == shinglev1.Problem_PROOF_MISSING && s.has(aboutTraffic):
			continue // the same records mend both
		case code == shinglev1.Problem_PROOF_MISSING, code == shinglev1.Problem_RECORD_MISSING, code == shinglev1.Problem_DELEGATION_MISSING,
			p.GetActor() == shinglev1.Problem_NOBODY:
			n.Tone = calm
		default:
			n.Delete = s.strays(p)
		}
		if !slices.ContainsFunc(notes, func(o note) bool { return o.Text == n.Text }) {
			notes = append(notes, n)
		}
	}
	if s.Closed {
		notes = append(notes, note{Text: "The site is closed for maintenance. Visitors will see it once that is over.", Tone: calm})
	}
	if s.GetRejection() != nil {
		notes = append(notes, note{Text: "We could not apply the settings of your site. This is on our side; contact support if it goes on.", Tone: warn})
	}
	return notes
}

// readable returns a name as its owner spells it.
func readable(name string) string {
	if parsed, err := hostname.Parse(name); err == nil {
		return parsed.Unicode()
	}
	return name
}
