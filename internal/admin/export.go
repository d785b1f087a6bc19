package admin

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/bulk"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/sealing"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

// A pass is one of the walks that make up an export, in the order in which an import
// needs what they find.
type pass int

const (
	tenantPass pass = iota
	sitePass
	domainPass
	// redirectPass is for wildcards that redirect, which would be taken for loops until
	// the names that they redirect to exist. It is made only if domainPass met one.
	redirectPass
	passes
)

var passKinds = [passes]model.Kind{model.KindTenant, model.KindSite, model.KindDomain, model.KindDomain}

// An exportCursor says how far an export has come.
type exportCursor struct {
	pass     pass
	deferred bool   // something was left to redirectPass
	after    string // the store's cursor
}

func (at exportCursor) String() string {
	return fmt.Sprintf("%d %t %s", at.pass, at.deferred, at.after)
}

func parseExportCursor(text string) (at exportCursor, ok bool) {
	parts := strings.SplitN(text, " ", 3)
	if len(parts) != 3 {
		return at, text == ""
	}
	n, _ := strconv.Atoi(parts[0])
	at = exportCursor{pass(n), parts[1] == "true", parts[2]}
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
		ex.room -= proto.Size(row.entry) + proto.Size(row.failure)
		if ex.size == 0 || ex.room < 0 {
			ex.size = 0
			return nil
		}
		ex.at.after, ex.at.deferred = row.cursor, ex.at.deferred || row.deferred
		if row.entry != nil {
			ex.page.Entries, ex.size = append(ex.page.Entries, row.entry), ex.size-1
		} else if row.failure != nil {
			ex.page.Failures, ex.size = append(ex.page.Failures, row.failure), ex.size-1
		}
		if row.entry.GetDomain().GetCertificateUpload() != nil {
			ex.keys++
		}
	}
	if len(rows) < limit {
		ex.at.pass, ex.at.after = ex.at.pass+1, ""
		if ex.at.pass == redirectPass && !ex.at.deferred {
			ex.at.pass++
		}
	}
	return nil
}

func (ex *exporter) names(tx *store.Tx, limit int) ([]store.Listed[model.Record], error) {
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
		name, m, err := ex.entry(tx, draft)
		late := m.GetDomain().GetRedirect() != nil && strings.HasPrefix(draft.Key().ID, "*.")
		switch {
		case stopsAll(err) && !errors.Is(err, sealing.ErrWrongKey): // the store opens, so that is of one record
			return nil, err
		case late != (ex.at.pass == redirectPass):
			rows[i].deferred = late
		case err != nil:
			rows[i].failure = showFailure(ex.call, fmt.Errorf("export %s: %v", name, err)) //nolint:errorlint // Whatever its kind, the fault is ours.
			rows[i].failure.Message = strings.ToValidUTF8(name, "\ufffd") + " cannot be read; the server's log has the cause"
		default:
			m.UpdateFields, rows[i].entry = []string{"*"}, m
		}
	}
	return rows, nil
}

// entry returns the name of the record that draft stands for, and its entry.
func (ex *exporter) entry(tx *store.Tx, draft model.Record) (name string, _ *shinglev1.Entry, _ error) {
	switch r := draft.(type) {
	case *model.Site:
		s, err := sitedb.Get(tx, r.GetTenant(), r.GetId())
		return model.SiteName(r.GetTenant(), r.GetId()), &shinglev1.Entry{Resource: &shinglev1.Entry_Site{Site: servedSite(s)}}, err
	case *model.Domain:
		m, err := ex.domain(tx, r.GetTenant(), r.GetHostname())
		return model.DomainName(r.GetTenant(), r.GetHostname()), m, err
	}
	t, err := tenantdb.Get(tx, draft.Key().ID)
	return model.TenantName(draft.Key().ID), &shinglev1.Entry{
		Resource: &shinglev1.Entry_Tenant{Tenant: writableTenant(t)}, DnsLabel: labelOf(tx, t), DelegationUid: formatUID(t.Delegate()),
	}, err
}

// servedSite returns s with the version that Envoys are given. Where it is imported, a rejected
// one would have no good one to fall back on.
func servedSite(s *model.Site) *shinglev1.Site {
	m := writableSite(s)
	if v := s.ServedVersion(); v != nil {
		m.Config = v.GetConfig()
	}
	return m
}

func (ex *exporter) domain(tx *store.Tx, tenant, name string) (*shinglev1.Entry, error) {
	host, err := hostname.Parse(name)
	if err != nil {
		return nil, err
	}
	d, err := domaindb.Get(tx, tenant, host)
	if err != nil {
		return nil, err
	}
	m := writableDomain(d)
	m.Vouched = d.Verified()
	e, held := &shinglev1.Entry{Resource: &shinglev1.Entry_Domain{Domain: m}, Proof: d.GetProof()}, d.GetCertificate()
	if !ex.withKeys || held == nil || held.GetSource() == shinglev1.Certificate_LOCAL_CA {
		return e, nil
	}
	bundle, err := domaindb.Bundle(tx, d)
	if err != nil {
		return nil, err
	}
	m.CertificateUpload = &shinglev1.CertificateUpload{CertificatePem: string(bundle.ChainPEM()), PrivateKeyPem: string(bundle.KeyPEM())}
	m.HandOver = d.GetHandOver() || !uploaded(held)
	var origin shinglev1.Certificate
	err = ex.present.renewal(tx, d, &origin)
	e.AcmeDirectory, e.AcmeAccount = origin.GetAcmeDirectory(), origin.GetAcmeAccount()
	return e, err
}
