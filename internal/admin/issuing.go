package admin

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/acmeclient"
	"github.com/shingle-proxy/shingle/internal/acme/issuing"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/issuingdb"
)

const maxReissuePerHour = 1_000_000

type issuingService struct {
	shinglev1.UnimplementedIssuingServiceServer
}

func (issuingService) GetIssuing(ctx context.Context, _ *shinglev1.GetIssuingRequest) (*shinglev1.Issuing, error) {
	c := callOf(ctx)
	var m *shinglev1.Issuing
	err := c.work.View(func(tx *store.Tx) (err error) { m, err = readIssuing(c, tx); return err })
	return m, err
}

func (s issuingService) PauseIssuing(ctx context.Context, _ *shinglev1.PauseIssuingRequest) (*shinglev1.Issuing, error) {
	return s.control(ctx, "paused", "paused", func(control *model.IssuingControl) { control.Paused = true })
}

func (s issuingService) ResumeIssuing(ctx context.Context, _ *shinglev1.ResumeIssuingRequest) (*shinglev1.Issuing, error) {
	return s.control(ctx, "paused", "resumed", func(control *model.IssuingControl) { control.Paused = false })
}

func (s issuingService) StartReissue(ctx context.Context, req *shinglev1.StartReissueRequest) (*shinglev1.Issuing, error) {
	c := callOf(ctx)
	if req.GetPerHour() < 1 || req.GetPerHour() > maxReissuePerHour {
		c.check.Invalid("per_hour", "must be from 1 to %d", maxReissuePerHour)
	}
	return s.control(ctx, "reissue", "started a reissue", func(control *model.IssuingControl) {
		control.Reissues++
		control.ReissuePerHour, control.ReissueUnixMilli = req.GetPerHour(), c.Now().UnixMilli()
	})
}

func (s issuingService) CancelReissue(ctx context.Context, _ *shinglev1.CancelReissueRequest) (*shinglev1.Issuing, error) {
	return s.control(ctx, "reissue", "cancelled the reissue", func(control *model.IssuingControl) { control.ReissuePerHour = 0 })
}

func (s issuingService) ImportAcmeAccount(ctx context.Context, req *shinglev1.ImportAcmeAccountRequest) (*shinglev1.Issuing, error) {
	c := callOf(ctx)
	if err := acmeclient.CheckDirectory(req.GetDirectory()); err != nil {
		c.check.Invalid("directory", "%v", err)
	}
	key, err := certs.ParseKey([]byte(req.GetPrivateKeyPem()))
	if err != nil {
		c.check.Invalid("private_key_pem", "%v", err)
	} else if _, unsupported := key.(ed25519.PrivateKey); unsupported {
		c.check.Invalid("private_key_pem", "an account's key must be ECDSA or RSA")
	}
	return s.change(ctx, "accounts", "imported an account at "+req.GetDirectory(), func(tx *store.Tx) error {
		_, err := issuingdb.AddAccount(tx, req.GetDirectory(), key, true)
		return err
	})
}

func (s issuingService) control(ctx context.Context, field, detail string, edit func(*model.IssuingControl)) (*shinglev1.Issuing, error) {
	return s.change(ctx, field, detail, func(tx *store.Tx) error {
		old, err := issuingdb.Control(tx)
		next := proto.CloneOf(old)
		edit(next)
		if err != nil || proto.Equal(old, next) {
			return err
		}
		return issuingdb.PutControl(tx, next)
	})
}

// change makes a write, records it if it changed anything, and returns how issuing then stands.
func (s issuingService) change(ctx context.Context, field, detail string, write func(*store.Tx) error) (*shinglev1.Issuing, error) {
	c := callOf(ctx)
	err := c.work.Write(false, func(tx *store.Tx) error {
		err := write(tx)
		if tx.Changed() {
			tx.Record(&model.Event{Action: shinglev1.Event_UPDATED, Resources: []string{"issuing"}, ChangedFields: []string{field}, Detail: detail})
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return s.GetIssuing(ctx, nil)
}

// readIssuing returns how issuing stands in the fleet, and at each CA.
func readIssuing(c *call, tx *store.Tx) (*shinglev1.Issuing, error) {
	fleet, err := issuingdb.Fleet(tx)
	if err != nil {
		return nil, err
	}
	m := showIssuing(fleet)
	if c.ACME == nil {
		return m, nil
	}
	for _, ca := range c.ACME.CAs {
		account := fleet.Current(ca.Directory)
		buckets, err := issuing.SharedBuckets(tx, account)
		if err != nil {
			return nil, err
		}
		shown := &shinglev1.CertificateAuthority{Directory: ca.Directory, Account: account.GetUrl(), Limits: ca.Limits.String()}
		if n, limited := ca.Limits.OrdersLeft(c.Now(), buckets); limited {
			shown.OrdersLeft = new(int32(n))
		}
		for _, o := range fleet.QueueSummaries {
			shown.Problem = cmp.Or(shown.GetProblem(), o.GetCaProblems()[ca.Directory])
		}
		m.Cas = append(m.Cas, shown)
	}
	return m, nil
}

func showIssuing(fleet model.Issuing) *shinglev1.Issuing {
	m := &shinglev1.Issuing{Paused: fleet.Control.GetPaused(), Counts: new(shinglev1.IssuingCounts)}
	if perHour := fleet.Control.GetReissuePerHour(); perHour > 0 {
		m.Reissue = &shinglev1.Reissue{PerHour: perHour, StartTime: timestamppb.New(time.UnixMilli(fleet.Control.GetReissueUnixMilli()))}
	}
	sums := m.GetCounts().ProtoReflect()
	for _, o := range fleet.QueueSummaries {
		m.Problem = cmp.Or(m.GetProblem(), o.GetProblem())
		if end := o.GetBacklogUnix(); end > m.GetBacklogEndTime().GetSeconds() && !m.GetPaused() {
			m.BacklogEndTime = &timestamppb.Timestamp{Seconds: end}
		}
		for field, n := range o.GetCounts().ProtoReflect().Range {
			sums.Set(field, protoreflect.ValueOfInt32(int32(sums.Get(field).Int()+n.Int())))
		}
	}
	for _, a := range fleet.Accounts {
		shown := &shinglev1.AcmeAccount{
			Directory: a.GetDirectory(), Url: a.GetUrl(), Imported: a.GetImported(), Refusal: a.GetRefusal(),
			Current: a == fleet.Current(a.GetDirectory()), AddTime: timestamppb.New(time.UnixMilli(a.GetAddUnixMilli())),
		}
		if a.GetRefusal() != "" && a.GetRefuseUnixMilli() != 0 {
			shown.RefuseTime = timestamppb.New(time.UnixMilli(a.GetRefuseUnixMilli()))
		}
		m.Accounts = append(m.Accounts, shown)
	}
	return m
}

// fleet returns the fleet's records of issuing, which are read once for a whole call.
func (p *presenter) fleet(tx *store.Tx) (_ model.Issuing, err error) {
	if p.issuing.Control == nil {
		p.issuing, err = issuingdb.Fleet(tx)
		if err != nil {
			p.issuing = model.Issuing{}
		}
	}
	return p.issuing, err
}

// issuerProblems returns what keeps d from a certificate, given the latest failure, and
// what is amiss with the one that it has.
func (p *presenter) issuerProblems(tx *store.Tx, d *model.Domain, stored *shinglev1.Problem) ([]*shinglev1.Problem, error) {
	if lender, err := domaindb.Lender(tx, d); err != nil || lender != nil || !d.Verified() {
		return nil, err
	}
	var fleet model.Issuing
	var err error
	if p.config.ACME != nil {
		fleet, err = p.fleet(tx)
	}
	return p.config.ACME.Rules(fleet).Explain(p.config.Now(), d, stored), err
}

// renewal adds to m, which shows d's own certificate, where that came from and when it goes.
func (p *presenter) renewal(tx *store.Tx, d *model.Domain, m *shinglev1.Certificate) error {
	if at, managed := schedule.RenewTime(d); managed {
		m.RenewTime = &timestamppb.Timestamp{Seconds: at.Unix()}
	}
	if c := d.GetCertificate(); c.Revoked() {
		m.RevokeTime = &timestamppb.Timestamp{Seconds: c.GetRevokeUnix()}
	}
	id := d.GetCertificate().GetAccount()
	if id == 0 {
		m.AcmeDirectory, m.AcmeAccount = d.GetCertificate().GetAcmeDirectory(), d.GetCertificate().GetAcmeAccount()
		return nil
	}
	fleet, err := p.fleet(tx)
	m.AcmeDirectory, m.AcmeAccount = fleet.Account(id).GetDirectory(), fleet.Account(id).GetUrl()
	return err
}
