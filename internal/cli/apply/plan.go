package apply

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/shape"
	"github.com/shingle-proxy/shingle/internal/cli/transfer"
)

const (
	batchSize = 500
	// batchWeight is where a batch ends, unless one declaration is heavier.
	batchWeight = 2 << 20
	pageSize    = 1000
)

// Options say how far a plan may go.
type Options struct {
	// Prune deletes what the manager has, and the files no longer do.
	Prune bool
	// AllowDeletes, if it is not zero, is the most that may be pruned.
	AllowDeletes int
	// Adopt takes the resources in the files that have no manager, and AdoptFrom those of one.
	Adopt     bool
	AdoptFrom string
}

// An Action is what a change does.
type Action string

// The actions.
const (
	Create Action = "create"
	Update Action = "update"
	Delete Action = "delete"
)

// A Change is what is to be done to one resource.
type Change struct {
	Action Action `json:"action"`
	// Resource is its name in the API.
	Resource string `json:"resource"`
	// Diff is for people. Its first line names the resource, and it has no secret.
	Diff string `json:"diff"`
	// Done is set by [Plan.Apply].
	Done bool `json:"done"`

	name name
	want *resource // nil for a deletion
	// fingerprint and etag are those of the resource as it was compared, where they are known.
	fingerprint, etag string
	// leaves and joins are the names of the site that a domain has, and of the one that it is to have.
	leaves, joins string
	// token names the write, once it is done.
	token string
}

// A Plan is the changes that make a deployment match some files.
type Plan struct {
	Manager string    `json:"manager"`
	Changes []*Change `json:"changes"`
	// Unchanged counts the resources in the files that need no change.
	Unchanged int `json:"unchanged"`
	// Unmanaged counts those in the files, changed or not, that have no manager.
	Unmanaged int `json:"unmanaged"`
	// Leftovers are the names of what [Options.Prune] would delete, if that is not set.
	Leftovers []string `json:"leftovers"`

	conn    grpc.ClientConnInterface
	files   *Files
	options Options
	own     string // the tenant that the token is confined to, if any
	changed map[name]*Change
	used    transfer.QuotaUse // by the changes that have been compared
	// refusal is why the plan may be shown, but not carried out.
	refusal Faults
}

// Compare returns the plan for files, and writes nothing. It fails with [*Faults] if the API
// would refuse a resource. Goroutines will share conn, which may repeat any call.
func Compare(ctx context.Context, conn grpc.ClientConnInterface, files *Files, o Options) (*Plan, error) {
	self, err := shinglev1.NewTokenServiceClient(conn).GetToken(ctx, &shinglev1.GetTokenRequest{Name: "tokens/self"})
	if err != nil {
		return nil, err
	}
	p := &Plan{
		Manager: files.Manager, Changes: []*Change{}, Leftovers: []string{},
		conn: conn, files: files, options: o, own: parseName(self.GetTenant()).tenant, changed: make(map[name]*Change), used: make(transfer.QuotaUse),
	}
	if p.own != "" {
		files.confine(p.own)
	}
	for k, resources := range byKind(files.resources, func(r *resource) kind { return r.name.kind }) {
		compare, faults := p.compareDeclarations, new(Faults)
		if k == webhookKind {
			compare = p.compareWebhooks
		}
		// One bad site would otherwise be reported again for each of its domains.
		if err := compare(ctx, resources, faults); err != nil {
			return nil, err
		} else if faults.count > 0 {
			return nil, faults
		}
	}
	return p, p.planPruning(ctx)
}

// confine gives the files the meaning that they have for a tenant's token, as other commands do.
func (f *Files) confine(tenant string) {
	for _, r := range f.resources {
		if d := r.declared; d.GetTenantPolicy() == nil {
			d.PlatformPolicy, d.TenantPolicy = nil, d.GetPlatformPolicy()
		}
		if r.name.tenant == noTenant {
			r.name.tenant = tenant
			r.webhook.Name, f.byName[r.name] = r.name.full(), r
		}
	}
}

// byKind yields the runs of a list that have one kind.
func byKind[T any](list []T, kindOf func(T) kind) iter.Seq2[kind, []T] {
	return func(yield func(kind, []T) bool) {
		for start, end := 0, 1; start < len(list); end++ {
			if end == len(list) || kindOf(list[end]) != kindOf(list[start]) {
				if !yield(kindOf(list[start]), list[start:end]) {
					return
				}
				start = end
			}
		}
	}
}

func (p *Plan) add(c *Change) {
	c.Resource = c.name.full()
	p.Changes, p.changed[c.name] = append(p.Changes, c), c
}

// Count returns how many changes have an action.
func (p *Plan) Count(a Action) (n int) {
	for _, c := range p.Changes {
		if c.Action == a {
			n++
		}
	}
	return n
}

// Refusal returns the [*Faults] for which [Plan.Apply] would do nothing, or nil.
func (p *Plan) Refusal() error { return p.refusal.err() }

func (p *Plan) compareDeclarations(ctx context.Context, resources []*resource, faults *Faults) error {
	for len(resources) > 0 {
		results, err := p.send(ctx, resources, true)
		if err != nil {
			return err
		}
		for i, result := range results {
			if err := p.note(resources[i], result, faults); err != nil {
				return err
			}
		}
		resources = resources[len(results):]
	}
	return nil
}

// inFlags puts the API's advice in terms of the command.
var inFlags = strings.NewReplacer(
	"adopt it from that manager", "take it over with --adopt-from",
	"or export it with its private keys", "or a variable such as ${NAME}",
	"; compare it again", "; run this again to see what differs",
	`give one as "tenants/TENANT/sites/SITE"`, "give one as TENANT/SITE",
	"is served by another tenant", "is served by another tenant; to give it to this one, run `shingle domain move` first",
)

func (res *resource) refused(faults *Faults, f *shinglev1.EntryFailure) {
	res.blame(faults, codes.Code(f.GetCode()), inFlags.Replace(f.GetMessage()))
}

func (p *Plan) note(r *resource, result *shinglev1.DeclarationResult, faults *Faults) error {
	if result.GetFailure() != nil {
		r.refused(faults, result.GetFailure())
		return nil
	}
	if result.GetManager() == "" && r.name.kind != deploymentKind && (p.own == "" || r.name.kind != tenantKind) {
		p.Unmanaged++
	}
	if result.GetOutcome() == shinglev1.EntryResult_UNCHANGED {
		p.Unchanged++
		return nil
	}
	c := &Change{Action: Update, name: r.name, want: r, fingerprint: result.GetFingerprint()}
	c.leaves, c.joins = result.GetBefore().GetDomain().GetSite(), result.GetAfter().GetDomain().GetSite()
	if result.GetOutcome() == shinglev1.EntryResult_CREATED {
		c.Action = Create
	}
	before, err := declarationFields(result.GetBefore())
	if err != nil {
		return err
	}
	after, err := declarationFields(result.GetAfter())
	if err != nil {
		return err
	}
	p.add(c)
	return c.describe(side{result.GetOldManager(), before}, side{result.GetManager(), after})
}

// send sends the first of resources, which are of one kind, and as many more as fit in a request. It returns the results of some, and at least one.
func (p *Plan) send(ctx context.Context, resources []*resource, dryRun bool) ([]*shinglev1.DeclarationResult, error) {
	req := &shinglev1.ApplyDeclarationsRequest{Manager: p.Manager, ValidateOnly: dryRun, Adopt: p.options.Adopt, AdoptFrom: p.options.AdoptFrom}
	assumed, tenants, weight := make(map[name]bool), make(map[string]bool), 0
	for _, r := range resources[:min(len(resources), batchSize)] {
		var needed []*shinglev1.Declaration
		if dryRun {
			needed = p.assume(r, assumed)
		}
		for _, d := range append(needed, r.declared) {
			weight += weigh(d)
		}
		if len(req.GetDeclarations()) > 0 && (weight > batchWeight || len(assumed) > 2*batchSize) {
			break
		}
		req.Assumed, req.Declarations = append(req.Assumed, needed...), append(req.Declarations, r.declared)
		tenants[tenantName(r.name.tenant).full()] = r.name.kind == siteKind
	}
	if dryRun {
		req.AssumedQuotaUse = p.used.Of(tenants)
	}
	resp, err := shinglev1.NewApplyServiceClient(p.conn).ApplyDeclarations(ctx, req)
	p.used.Update(resp.GetQuotaUse())
	switch n := len(resp.GetResults()); {
	case err != nil && len(req.GetDeclarations()) == 1 && weight > shape.MaxBytes:
		tooLarge := &shinglev1.EntryFailure{Code: int32(codes.InvalidArgument), Message: fmt.Sprintf("it is too large for one request: %v", err)}
		return []*shinglev1.DeclarationResult{{Failure: tooLarge}}, nil
	case err == nil && (n == 0 || n > len(req.GetDeclarations())):
		return nil, fmt.Errorf("the API gave %d results for %d declarations", n, len(req.GetDeclarations()))
	}
	return resp.GetResults(), err
}

// assume returns the planned changes that r relies on, in order, but for those that a request has
// already. The API forgets them after each request of a dry run.
func (p *Plan) assume(r *resource, has map[name]bool) (needed []*shinglev1.Declaration) {
	names := []name{tenantName(r.name.tenant)}
	if site := r.declared.GetDomain().GetSite(); site != "" {
		names = append(names, parseName(site))
	}
	if target := r.declared.GetDomain().GetRedirect().GetHostname(); target != "" {
		names = append(names, name{domainKind, r.name.tenant, strings.ToLower(target)})
	}
	for _, n := range names {
		if c := p.changed[n]; c != nil && !has[n] {
			has[n] = true
			needed = slices.Concat(needed, p.assume(c.want, has), []*shinglev1.Declaration{c.want.declared})
		}
	}
	return needed
}

// weigh returns how much of the API's limit on a request m takes.
func weigh(m proto.Message) int {
	if size, err := shape.Of(m); err == nil {
		return size.Weight()
	}
	return shape.MaxBytes + 1
}
