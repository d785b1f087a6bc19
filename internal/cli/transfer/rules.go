package transfer

import (
	"errors"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/site/sitefile"
)

// policies gives e those of a row for a tenant, a site or a domain.
func (d *decoder) policies(e *shinglev1.Entry) {
	e.PlatformPolicy, e.TenantPolicy = cell(d, colPlatformPolicy, "", parsePolicy), cell(d, colTenantPolicy, "", parsePolicy)
}

func (d *decoder) deploymentPolicy() *shinglev1.Policy {
	if d.label = model.DeploymentName; d.cells[colPlatformPolicy] == "" {
		d.check(colPlatformPolicy, errors.New("it is missing; give {} to remove the deployment's"))
	}
	return cell(d, colPlatformPolicy, "", parsePolicy)
}

// redirects returns the list of a row's domain, or if it has none, of its site.
func (d *decoder) redirects() *shinglev1.Redirects {
	m := new(shinglev1.Redirects)
	switch ref := cell(d, colSite, "", parseSite); {
	case d.cells[colRedirects] == "":
		d.check(colRedirects, errors.New("it is missing; give [] to remove them all"))
	case (d.cells[colDomain] == "") == (ref.id == ""):
		d.check(colDomain, errors.New("give either this or a site, whose redirects they are"))
	case ref.id != "":
		m.Resource = d.site().GetName()
	default:
		host := cell(d, colDomain, "", hostname.Parse)
		m.Resource, d.label = tenantName(d.owner(ref))+"/domains/"+host.String(), host.String()
	}
	m.List = cell(d, colRedirects, "", parseRedirects)
	return m
}

func parsePolicy(text string) (*shinglev1.Policy, error) { return sitefile.ParsePolicy([]byte(text)) }

func parseRedirects(text string) (*shinglev1.RedirectList, error) {
	list := new(shinglev1.RedirectList)
	if protojson.Unmarshal([]byte(`{"redirects":`+text+`}`), list) != nil {
		return nil, errors.New(`give a JSON list such as [{"from": "/old", "to": "/new"}]`)
	}
	return list, nil
}

// encodeRedirects fills in the row of a list, which has its tenant already.
func encodeRedirects(row *cells, m *shinglev1.Redirects, id string) error {
	owner := colSite
	if strings.Contains(m.GetResource(), "/domains/") {
		owner = colDomain
	}
	text, err := messageText(m.GetList())
	row[colKind], row[owner], row[colRedirects] = redirectsKind.String(), id, strings.TrimSuffix(strings.TrimPrefix(text, `{"redirects":`), "}")
	return err
}
