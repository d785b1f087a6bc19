package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/secrets"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/bulk"
	"github.com/shingle-proxy/shingle/store/sealing"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

// A pass is one of the walks that make up an export, in the order in which an import
// needs what they find.
type pass int

const (
	deploymentPass pass = iota
	tenantPass
	sitePass
	domainPass
	// redirectPass is for wildcards that redirect, which would be taken for loops until
	// the names that they redirect to exist. It is made only if domainPass met one.
	redirectPass
	passes
)

var passKinds = [passes]model.Kind{model.KindDeployment, model.KindTenant, model.KindSite, model.KindDomain, model.KindDomain}

// An exportCursor says how far an export has come.
type exportCursor struct {
	pass     pass
	deferred bool   // something was left to redirectPass
	listOf   uint64 // a hash of the cursor of a name whose own entry has been given, and whose redirect list has not
	after    string // the store's cursor
}

func (at exportCursor) String() string {
	return fmt.Sprintf("%d %t %x %s", at.pass, at.deferred, at.listOf, at.after)
}

func parseExportCursor(text string) (at exportCursor, ok bool) {
	parts := strings.SplitN(text, " ", 4)
	if len(parts) != 4 {
		return at, text == ""
	}
	n, _ := strconv.Atoi(parts[0])
	listOf, _ := strconv.ParseUint(parts[2], 16, 64)
	at = exportCursor{pass(n), parts[1] == "true", listOf, parts[3]}
	return at, at.pass >= 0 && at.pass < passes && at.String() == text
}

// An exporter makes one page of an export.
type exporter struct {
	*call
	tenant   string // or empty for all
	withKeys bool

	at         exportCursor
	size, room int // what the page still has of entries, and of bytes
	keys       int // how many it holds
	page       *shinglev1.ExportEntriesResponse
}

func (transferService) ExportEntries(ctx context.Context, req *shinglev1.ExportEntriesRequest) (*shinglev1.ExportEntriesResponse, error) {
	c := callOf(ctx)
	ex := &exporter{
		call: c, tenant: c.check.ListParent(req.GetParent()), withKeys: req.GetIncludePrivateKeys(),
		size: c.check.PageSize(req.GetPageSize()), room: maxPageBytes, page: new(shinglev1.ExportEntriesResponse),
	}
	if ex.withKeys {
		c.check.ReachKeys()
	}
	tokens := request.NewPageTokens("Entry", ex.tenant, strconv.FormatBool(ex.withKeys))
	text, ours := tokens.Decode(req.GetPageToken())
	var ok bool
	ex.at, ok = parseExportCursor(text)
	if !ours || !ok {
		c.check.RefusePageToken()
	}
	if err := c.check.Refusal(); err != nil {
		return nil, err
	}

	for scanned := 0; ex.at.pass < passes && ex.size > 0 && scanned < maxScan; scanned += scanStep {
		if err := ex.step(); errors.Is(err, store.ErrCursor) {
			c.check.RefusePageToken()
			return nil, c.check.Refusal()
		} else if err != nil {
			return nil, err
		}
	}
	if ex.at.pass < passes {
		ex.page.NextPageToken = tokens.Encode(ex.at.String())
	}
	if err := ex.audit(req.GetParent()); err != nil {
		return nil, err
	}
	return ex.page, nil
}

// audit records that the page has keys. If it cannot, nobody gets them.
func (ex *exporter) audit(parent string) error {
	if ex.keys == 0 {
		return nil
	}
	return ex.work.Write(false, func(tx *store.Tx) error {
		tx.Record(&model.Event{Action: shinglev1.Event_KEYS_EXPORTED, Resources: []string{parent}, Detail: fmt.Sprintf("private keys: %d", ex.keys)})
		return nil
	})
}

// An exported is what has come of one name of a pass. It may be nothing.
type exported struct {
	cursor   string
	entry    *shinglev1.Entry
	list     *shinglev1.Entry // its redirects, which may have to go on the next page
	failure  *shinglev1.EntryFailure
	deferred bool
}

// step adds to the page what the next few names give.
func (ex *exporter) step() error {
	limit := min(scanStep, ex.size)
	if ex.at.pass == redirectPass {
		limit = scanStep
	}
	var rows []exported
	if err := ex.work.View(func(tx *store.Tx) (err error) { rows, err = ex.read(tx, limit); return err }); err != nil {
		return err
	}
	for _, row := range rows {
		id := xxhash.Sum64String(row.cursor)
		if ex.at.listOf != id && !ex.add(row.entry, row.failure) {
			return nil
		}
		if !ex.add(row.list, nil) {
			ex.at.listOf = id
			return nil
		}
		ex.at.listOf = 0
		ex.at.after, ex.at.deferred = row.cursor, ex.at.deferred || row.deferred
	}
	if len(rows) < limit {
		ex.at.pass, ex.at.after = ex.at.pass+1, ""
		if ex.at.pass == redirectPass && !ex.at.deferred {
			ex.at.pass++
		}
	}
	return nil
}

// add puts an entry or a failure, or neither, on the page. It reports false if the page is full.
func (ex *exporter) add(entry *shinglev1.Entry, failure *shinglev1.EntryFailure) bool {
	if entry == nil && failure == nil {
		return true
	}
	ex.room -= proto.Size(entry) + proto.Size(failure)
	if ex.size == 0 || ex.room < 0 {
		ex.size = 0
		return false
	}
	ex.size--
	if entry == nil {
		ex.page.Failures = append(ex.page.Failures, failure)
		return true
	}
	ex.page.Entries = append(ex.page.Entries, entry)
	if ex.withKeys && hasSecrets(entry) {
		ex.keys++
	}
	return true
}

func hasSecrets(e *shinglev1.Entry) bool {
	policies := []*shinglev1.Policy{e.GetDeploymentPolicy(), e.GetPlatformPolicy(), e.GetTenantPolicy()}
	return e.GetDomain().GetCertificateUpload() != nil || secrets.Any(e.GetSite().GetConfig()) || slices.ContainsFunc(policies, secrets.Any)
}

func (ex *exporter) names(tx *store.Tx, limit int) ([]store.Listed[model.Record], error) {
	if ex.at.pass == deploymentPass {
		if ex.tenant != "" || ex.at.after != "" || !ex.caller.IsOperator() { // nobody else could import it
			return nil, nil
		}
		return []store.Listed[model.Record]{{Record: new(model.Deployment), Cursor: model.DeploymentName}}, nil
	}
	if ex.tenant == "" {
		return bulk.Names(tx, passKinds[ex.at.pass], "", ex.at.after, limit)
	}
	switch _, err := tenantdb.Get(tx, ex.tenant); {
	case apierr.IsNotFound(err):
		return nil, err
	case ex.at.pass != tenantPass:
		return bulk.Names(tx, passKinds[ex.at.pass], ex.tenant, ex.at.after, limit)
	case ex.at.after != "":
		return nil, nil
	}
	return []store.Listed[model.Record]{{Record: &model.Tenant{Id: ex.tenant}, Cursor: ex.tenant}}, nil
}

func (ex *exporter) read(tx *store.Tx, limit int) ([]exported, error) {
	names, err := ex.names(tx, limit)
	if err != nil {
		return nil, err
	}
	rows, drafts := make([]exported, len(names)), make([]model.Record, len(names))
	for i, name := range names {
		rows[i].cursor = name.Cursor
		if ex.at.pass != redirectPass || strings.HasPrefix(name.Record.Key().ID, "*.") {
			drafts[i] = name.Record
		}
	}
	if err := bulk.Preload(tx, drafts...); err != nil {
		return nil, err
	}
	for i, draft := range drafts {
		if draft == nil {
			continue
		}
		name, m, r, err := ex.entry(tx, draft)
		var list *shinglev1.Entry
		if err == nil {
			list, err = ex.rules(tx, r, m)
		}
		late := m.GetDomain().GetRedirect() != nil && strings.HasPrefix(draft.Key().ID, "*.")
		switch {
		case stopsAll(err) && !errors.Is(err, sealing.ErrWrongKey): // the store opens, so that is of one record
			return nil, err
		case late != (ex.at.pass == redirectPass):
			rows[i].deferred = late
		case err != nil:
			rows[i].failure = showFailure(ex.call, fmt.Errorf("export %s: %v", name, err)) //nolint:errorlint // Whatever its kind, the fault is ours.
			rows[i].failure.Message = strings.ToValidUTF8(name, "\ufffd") + " cannot be read; the server's log has the cause"
		case m.GetResource() != nil:
			m.UpdateFields, rows[i].entry, rows[i].list = []string{"*"}, m, list
		}
	}
	return rows, nil
}
