package setuppage

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// A provider keeps DNS zones, and has a form of its own for a record.
type provider struct {
	Name string
	// Path leads through its menus to the form, once the domain is chosen.
	Path []string
	Note string

	servers *regexp.Regexp
	// nameLabel is that of the field for a record's name, and valueLabels are those for its
	// value, by type. The one for "" serves the other types.
	nameLabel   string
	valueLabels map[string]string
	// blankApex is set if the zone's own name is left empty, where most want "@".
	blankApex bool
	// dotted is set if a CNAME's target needs a final dot.
	dotted bool
	// zoneFile is set if a value is spelled as in one: TXT in quotes, and CAA in one field.
	zoneFile bool
	// sets is set if all values of one name and type go in one form.
	sets bool
	// apexAlias is the type that does a CNAME's job at the zone's own name, if there is one.
	apexAlias string
	// proxies is set if a new record is behind the provider's CDN unless that is turned off.
	proxies bool
}

var providers = []provider{
	{
		Name: "Cloudflare", servers: regexp.MustCompile(`\.ns\.cloudflare\.com$`), Path: []string{"DNS", "Records", "Add record"},
		valueLabels: map[string]string{"A": "IPv4 address", "AAAA": "IPv6 address", "CNAME": "Target", "TXT": "Content"},
		apexAlias:   "CNAME", proxies: true,
	},
	{
		Name: "GoDaddy", servers: regexp.MustCompile(`\.domaincontrol\.com$`), Path: []string{"DNS", "Add New Record"},
	},
	{
		Name: "Namecheap", servers: regexp.MustCompile(`\.registrar-servers\.com$`), Path: []string{"Manage", "Advanced DNS", "Add New Record"},
		nameLabel: "Host", apexAlias: "ALIAS",
	},
	{
		Name: "Amazon Route 53", servers: regexp.MustCompile(`\.awsdns-\d+\.(com|net|org|co\.uk)$`), Path: []string{"Create record"},
		nameLabel: "Record name", blankApex: true, zoneFile: true, sets: true,
	},
	{
		Name: "Google Cloud DNS", servers: regexp.MustCompile(`^ns-cloud-\w+\.googledomains\.com$`), Path: []string{"Add standard"},
		Note:      "If you bought the domain from Google Domains, sign in to Squarespace instead. There, enter @ for an empty name, and leave out quotes and final dots.",
		nameLabel: "DNS name", valueLabels: map[string]string{"A": "IPv4 address", "AAAA": "IPv6 address", "CNAME": "Canonical name", "TXT": "TXT data"},
		blankApex: true, dotted: true, zoneFile: true, sets: true,
	},
	{
		Name: "Azure DNS", servers: regexp.MustCompile(`\.azure-dns\.(com|net|org|info)$`), Path: []string{"Record sets", "Add"},
		valueLabels: map[string]string{"A": "IP address", "AAAA": "IP address", "CNAME": "Alias"}, sets: true,
	},
	{
		Name: "Squarespace", servers: regexp.MustCompile(`\.squarespacedns\.com$`), Path: []string{"DNS", "DNS Settings", "Custom Records"},
		nameLabel: "Host", valueLabels: map[string]string{"": "Data"}, apexAlias: "ALIAS",
	},
	{
		Name: "IONOS", servers: regexp.MustCompile(`\.ui-dns\.(com|org|de|biz)$`), Path: []string{"DNS", "Add record"},
		nameLabel: "Hostname", valueLabels: map[string]string{"A": "Points to", "AAAA": "Points to", "CNAME": "Points to"},
	},
	{
		Name: "Hostinger", servers: regexp.MustCompile(`\.dns-parking\.com$`), Path: []string{"DNS / Nameservers"},
		valueLabels: map[string]string{"A": "Points to", "AAAA": "Points to", "CNAME": "Target", "TXT": "TXT value"}, apexAlias: "CNAME",
	},
	{
		Name: "Porkbun", servers: regexp.MustCompile(`\.porkbun\.com$`), Path: []string{"DNS", "Add Record"},
		nameLabel: "Host", valueLabels: map[string]string{"": "Answer / Value"}, blankApex: true, apexAlias: "ALIAS",
	},
	{
		Name: "DigitalOcean", servers: regexp.MustCompile(`^ns\d\.digitalocean\.com$`), Path: []string{"Create a record"},
		nameLabel: "Hostname", valueLabels: map[string]string{"A": "Will direct to", "AAAA": "Will direct to", "CNAME": "Is an alias of"},
	},
}

// recognise returns the provider that has one of some name servers. Failing that it returns one
// with no name, whose form is the commonest.
func recognise(servers []string) provider {
	for _, p := range providers {
		if slices.ContainsFunc(servers, p.servers.MatchString) {
			return p
		}
	}
	return provider{}
}

// A field is one of a provider's form.
type field struct {
	Label string
	// Values are to be copied. A field with none has a Choice, which is to be picked or heeded.
	Values []string
	Choice string
}

// form returns the fields that give a record in a zone.
func (p provider) form(zone string, r record) []field {
	kind := r.kind
	if r.kind == "CNAME" && r.name == zone {
		kind = cmp.Or(p.apexAlias, "ALIAS")
	}
	fields := []field{{Label: "Type", Choice: kind}, p.nameField(zone, r.name)}

	value := field{Label: cmp.Or(p.valueLabels[r.kind], p.valueLabels[""], "Value")}
	for _, v := range r.values {
		switch parts := strings.SplitN(v, " ", 3); {
		case r.kind == "CNAME" && (p.dotted || r.dotted):
			v += "."
		case r.kind == "TXT" && p.zoneFile:
			v = `"` + v + `"`
		case r.kind == "CAA" && !p.zoneFile && len(parts) == 3:
			fields = append(fields, field{Label: "Flag", Choice: parts[0]}, field{Label: "Tag", Choice: parts[1]})
			v = strings.Trim(parts[2], `"`)
		}
		value.Values = append(value.Values, v)
	}
	fields = append(fields, value)

	if p.proxies && r.kind != "TXT" && r.kind != "CAA" {
		fields = append(fields, field{Label: "Proxy status", Choice: "DNS only"})
	}
	return fields
}

func (p provider) nameField(zone, name string) field {
	f := field{Label: cmp.Or(p.nameLabel, "Name")}
	switch {
	case name != zone:
		f.Values = []string{strings.TrimSuffix(name, "."+zone)}
	case p.blankApex:
		f.Choice = "Leave empty"
	default:
		f.Values = []string{"@"}
	}
	return f
}
