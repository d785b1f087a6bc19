package apply

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/grpc"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/cli/transfer"
	"github.com/shingle-proxy/shingle/internal/site/sitefile"
)

// An exporter writes a file as its resources come.
type exporter struct {
	w    *bufio.Writer
	list kind // the one that is open
	// held is the latest resource, whose redirects may be the next entry.
	held     *shinglev1.Declaration
	heldName name
}

// Export is [transfer.Export] for a file that [Read] reads. It has what can be declared of the
// tenants under parent, with references in place of secrets.
func Export(ctx context.Context, conn grpc.ClientConnInterface, w io.Writer, parent, manager string, observer transfer.Observer) (n transfer.Exported, _ error) {
	ex := &exporter{w: bufio.NewWriter(w)}
	if err := ex.write("", fields{}.with(managerKey, sitefile.Text(manager)).mapping()); err != nil {
		return n, err
	}
	req := &shinglev1.ExportEntriesRequest{Parent: parent, PageSize: pageSize}
	for more := true; more; more = req.GetPageToken() != "" {
		page, err := shinglev1.NewTransferServiceClient(conn).ExportEntries(ctx, req)
		if err != nil {
			return n, err
		}
		for _, e := range page.GetEntries() {
			if err := ex.add(e, &n); err != nil {
				return n, err
			}
		}
		for _, f := range page.GetFailures() {
			n.Failed++
			observer.Problem(transfer.Problem{Failed: true, Reason: f.GetReason(), Message: f.GetMessage()})
		}
		observer.Progress(n.Tenants+n.Sites+n.Domains, 0)
		req.PageToken = page.GetNextPageToken()
	}
	if err := ex.release(); err != nil {
		return n, err
	}
	for hook, err := range webhooks(ctx, conn, parent, "") {
		var f fields
		if err == nil {
			f, err = fieldsOf(declarable(hook))
		}
		if err == nil {
			err = ex.item(parseName(hook.GetName()), noTenant, f)
		}
		if err != nil {
			return n, err
		}
	}
	return n, ex.w.Flush()
}

func (ex *exporter) add(e *shinglev1.Entry, n *transfer.Exported) error {
	if list := e.GetRedirects(); list != nil {
		if ex.held != nil && list.GetResource() == ex.heldName.full() { // unless that could not be read
			ex.held.Redirects = list.GetList()
		}
		return nil
	}
	err := ex.release()
	d := &shinglev1.Declaration{PlatformPolicy: e.GetPlatformPolicy(), TenantPolicy: e.GetTenantPolicy()}
	switch ex.held = d; {
	case e.GetTenant() != nil:
		d.Resource, ex.heldName = &shinglev1.Declaration_Tenant{Tenant: e.GetTenant()}, parseName(e.GetTenant().GetName())
		n.Tenants++
	case e.GetSite() != nil:
		d.Resource, ex.heldName = &shinglev1.Declaration_Site{Site: e.GetSite()}, parseName(e.GetSite().GetName())
		n.Sites++
	case e.GetDomain() != nil:
		// A file that vouched for a name which DNS has proved would go on doing so after its owner had left.
		e.GetDomain().Vouched = e.GetProof() == shinglev1.Domain_VOUCHED
		d.Resource, ex.heldName = &shinglev1.Declaration_Domain{Domain: e.GetDomain()}, parseName(e.GetDomain().GetName())
		n.Domains++
	default:
		d.Resource, ex.heldName = &shinglev1.Declaration_DeploymentPolicy{DeploymentPolicy: e.GetDeploymentPolicy()}, name{}
	}
	return err
}

// release writes the resource that is held, if there is one.
func (ex *exporter) release() error {
	f, err := declarationFields(ex.held)
	switch {
	case err != nil, ex.held == nil:
		return err
	case ex.heldName.kind == deploymentKind:
		return ex.write("", fields{}.with(policyKey, f.mapping()).mapping())
	case ex.heldName.kind == domainKind:
		return ex.item(ex.heldName, parseName(ex.held.GetDomain().GetSite()).tenant, f)
	}
	return ex.item(ex.heldName, ex.heldName.tenant, f)
}

// item writes a resource in its list. It names its tenant unless that is the one implied.
func (ex *exporter) item(n name, implied string, f fields) error {
	if ex.list != n.kind {
		ex.list = n.kind
		fmt.Fprintf(ex.w, "\n%s:\n", n.kind.list())
	}
	identity := fields{}.with(nameKey, sitefile.Text(n.short()))
	if n.tenant != implied {
		identity = identity.with(tenantKey, sitefile.Text(n.tenant))
	}
	return ex.write("  ", &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{append(identity, f...).mapping()}})
}

func (ex *exporter) write(indent string, n *yaml.Node) error {
	text, err := sitefile.Encode(n)
	for line := range strings.Lines(string(text)) {
		if _, err := ex.w.WriteString(indent + line); err != nil {
			return err
		}
	}
	return err
}
