package admin

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/issuing"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/deleteddb"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/issuingdb"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

const (
	// A call looks at up to revocationsPerCall of a tenant's domains, and begins on none after
	// revocationTime. That leaves time for the other CAs after one has used up caPatience.
	revocationsPerCall = 100
	revocationTime     = 15 * time.Second
	caPatience         = 10 * time.Second
	// A tenant's deleted domains come after the rest, so that none is missed by being deleted meanwhile.
	deletedHolders = "deleted:"
)

// A holder is a domain whose certificate, if it has one, is to be revoked.
type holder struct {
	*model.Domain
	deleted bool
	cursor  string
}

// A certificateRevocation is the work of one call of RevokeCertificates.
type certificateRevocation struct {
	*call
	req     *shinglev1.RevokeCertificatesRequest
	cutoff  time.Time
	fleet   model.Issuing
	revoker *issuing.Revoker
}

func (issuingService) RevokeCertificates(ctx context.Context, req *shinglev1.RevokeCertificatesRequest) (*shinglev1.RevokeCertificatesResponse, error) {
	c := callOf(ctx)
	r := &certificateRevocation{call: c, req: req, cutoff: c.Now()}
	if _, known := shinglev1.RevokeCertificatesRequest_Reason_name[int32(req.GetReason())]; !known {
		c.check.Invalid("reason", "must be KEY_COMPROMISE, SUPERSEDED or CESSATION_OF_OPERATION, or be left out")
	}
	if t := req.GetCutoffTime(); t != nil {
		if r.cutoff = t.AsTime(); !t.IsValid() {
			c.check.Invalid("cutoff_time", "must be a valid time")
		}
	}
	tokens := request.NewPageTokens("Revocation", req.GetName(), "")
	cursor, ok := tokens.Decode(req.GetPageToken())
	if !ok {
		c.check.RefusePageToken()
	}
	holders, next, err := r.find(cursor)
	if err != nil {
		return nil, err
	}
	r.revoker = c.ACME.NewRevoker(r.fleet, c.Store.Keyring(), req.GetReason())
	defer r.revoker.Close()

	reply, until := &shinglev1.RevokeCertificatesResponse{CutoffTime: timestamppb.New(r.cutoff)}, time.Now().Add(revocationTime)
	for _, h := range holders {
		if h.GetCertificate() == nil {
			continue
		}
		m, err := r.revoke(h)
		if err != nil {
			return nil, err
		}
		reply.Revocations = append(reply.Revocations, m)
		if h.cursor != "" && time.Now().After(until) {
			next = h.cursor
			break
		}
	}
	if next != "" {
		reply.NextPageToken = tokens.Encode(next)
	}
	return reply, nil
}

// find reads the fleet's records, and returns the holders that the request names from a cursor on.
// next is empty if they are the last.
func (r *certificateRevocation) find(cursor string) (holders []holder, next string, err error) {
	var name request.DomainName
	if strings.Contains(r.req.GetName(), "/domains/") {
		name = r.check.DomainName("name", r.req.GetName())
	} else {
		name.Tenant = r.check.TenantName("name", r.req.GetName())
	}
	err = r.work.View(func(tx *store.Tx) (err error) {
		if r.fleet, err = issuingdb.Fleet(tx); err != nil {
			return err
		}
		if name.Host.IsZero() {
			holders, next, err = holdersOfTenant(tx, name.Tenant, cursor)
		} else {
			holders, err = holdersOfName(tx, name)
		}
		return err
	})
	if errors.Is(err, store.ErrCursor) {
		r.check.RefusePageToken()
		err = r.check.Refusal()
	}
	return holders, next, err
}

// holdersOfName returns a domain, and its tenant's deleted ones of that name. At least one has a certificate.
func holdersOfName(tx *store.Tx, name request.DomainName) (holders []holder, _ error) {
	d, missing := loadDomain(tx, name)
	if missing != nil && !apierr.IsNotFound(missing) {
		return nil, missing
	}
	if d.GetCertificate() != nil {
		holders = append(holders, holder{Domain: d})
	}
	if tenant := cmp.Or(d.GetTenant(), name.Tenant); tenant != request.AnyTenant {
		deleted, err := deleteddb.Named(tx, tenant, name.Host)
		if err != nil && !apierr.IsNotFound(err) {
			return nil, err
		}
		for _, k := range deleted {
			if k.GetDomain().GetCertificate() != nil {
				holders = append(holders, holder{Domain: k.GetDomain(), deleted: true})
			}
		}
	}
	if len(holders) > 0 {
		return holders, nil
	}
	return nil, cmp.Or[error](missing, apierr.NotFound.Errorf("domain %q has no certificate of its own; if it borrows one, name the wildcard", name.Host))
}

func holdersOfTenant(tx *store.Tx, tenant, cursor string) (holders []holder, next string, err error) {
	if _, err := tenantdb.Get(tx, tenant); err != nil {
		return nil, "", err
	}
	after, past := strings.CutPrefix(cursor, deletedHolders)
	if !past {
		list, next, err := domaindb.ListNamed(tx, tenant, cursor, revocationsPerCall, anyName)
		for _, d := range list {
			holders = append(holders, holder{Domain: d.Record, cursor: d.Cursor})
		}
		if err != nil || next != "" {
			return holders, next, err
		}
		after = ""
	}
	list, err := deleteddb.List(tx, tenant, after, revocationsPerCall)
	for _, k := range list {
		holders = append(holders, holder{Domain: k.Record.GetDomain(), deleted: true, cursor: deletedHolders + k.Cursor})
	}
	if len(list) == revocationsPerCall {
		next = holders[len(holders)-1].cursor
	}
	return holders, next, err
}

// revoke says what has become of h's certificate. It fails only if the store does.
func (r *certificateRevocation) revoke(h holder) (*shinglev1.Revocation, error) {
	c := h.GetCertificate()
	info, _ := certs.Describe(c.GetLeaf()) // it was read before it was stored
	m := &shinglev1.Revocation{
		Domain: model.DomainName(h.GetTenant(), h.GetHostname()), Deleted: h.deleted, SerialNumber: info.Serial,
		AcmeDirectory: cmp.Or(r.fleet.Account(c.GetAccount()).GetDirectory(), c.GetAcmeDirectory()), Outcome: shinglev1.Revocation_REVOKED,
	}
	if m.Detail = r.exemption(c); m.GetDetail() != "" {
		m.Outcome = shinglev1.Revocation_SKIPPED
		return m, nil
	}
	// Let's Encrypt takes word of a compromise for one that is revoked already.
	if c.Revoked() && r.req.GetReason() != shinglev1.RevokeCertificatesRequest_KEY_COMPROMISE {
		return m, nil
	}
	refusal := r.revoker.Check(h.Domain)
	if refusal == nil && !r.req.GetValidateOnly() {
		ctx, cancel := context.WithTimeout(r.ctx, caPatience)
		defer cancel()
		if refusal = r.revoker.Revoke(ctx, h.Domain); refusal == nil && !c.Revoked() {
			return m, r.work.Write(false, func(tx *store.Tx) error { return r.record(tx, h, info.Serial) })
		}
	}
	if refusal != nil {
		m.Outcome, m.Detail = shinglev1.Revocation_FAILED, strings.ToValidUTF8(refusal.Error(), "?")
	}
	return m, nil
}

// exemption says why c needs no revoking, or returns "".
func (r *certificateRevocation) exemption(c *model.Certificate) string {
	switch {
	case c.GetSource() == shinglev1.Certificate_LOCAL_CA:
		return "it is from the local CA, which publishes no revocations"
	case c.NotAfter().Before(r.Now()):
		return "it has ended"
	case cmp.Or(c.GetOrderUnixMilli(), c.GetNotBeforeUnix()*1000) > r.cutoff.UnixMilli():
		return "it is from after the cutoff"
	}
	return ""
}

// record notes that h's certificate is revoked, wherever that is now: the domain may have been
// deleted, restored or renewed while the CA was asked. A domain that has it is then due for another.
func (r *certificateRevocation) record(tx *store.Tx, h holder, serial string) error {
	mark := func(d *model.Domain) bool {
		same := bytes.Equal(d.GetCertificate().GetLeaf(), h.GetCertificate().GetLeaf())
		if same {
			d.Certificate.RevokeUnix = tx.Now().Unix()
		}
		return same
	}
	detail := "serial number " + serial
	if reason := r.req.GetReason(); reason != shinglev1.RevokeCertificatesRequest_REASON_UNSPECIFIED {
		detail += ", for " + reason.String()
	}
	tx.Record(model.DomainEvent(shinglev1.Event_CERTIFICATE_REVOKED, h.Domain).Saying(detail))

	name, err := hostname.Parse(h.GetHostname())
	if err != nil {
		return err
	}
	deleted, err := deleteddb.Named(tx, h.GetTenant(), name)
	if _, err := store.Found(err); err != nil {
		return err
	}
	for _, k := range deleted {
		if mark(k.GetDomain()) {
			if err := deleteddb.PutRevoked(tx, k); err != nil {
				return err
			}
		}
	}
	d, err := domaindb.Get(tx, h.GetTenant(), name)
	if found, err := store.Found(err); !found || !mark(d) {
		return err
	}
	if d.Verified() { // with its waits, and any key that was made before now
		issuingdb.DeleteOrder(tx, d.GetHostname())
	}
	return domaindb.Put(tx, d)
}
