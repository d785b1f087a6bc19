// Package verdictdb records Envoy's ACKs and NACKs on the sites and domains that they are about.
package verdictdb

import (
	"cmp"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/sitedb"
)

// The most bytes of a rejection's texts that are stored.
const (
	maxEnvoyID = 256
	maxReason  = 2048
)

// Record stores what an Envoy made of a version of a site or a generation of a domain.
// It writes nothing if that is no news, or is about something that is gone. It is no
// change to the record, whose generation and update time stay as they are.
func Record(tx *store.Tx, v *model.Verdict) error {
	subject := v.Subject()
	v = model.NewVerdict(subject, bounded(tx, v.GetRejection()))
	switch subject.Key.Kind {
	case model.KindSite:
		return sitedb.RecordVerdict(tx, v)
	case model.KindDomain:
		return domaindb.RecordVerdict(tx, v)
	default:
		return nil
	}
}

func bounded(tx *store.Tx, r *model.Rejection) *model.Rejection {
	if r == nil {
		return nil
	}
	return &model.Rejection{
		Envoy:     textutil.Clip(r.GetEnvoy(), maxEnvoyID),
		Reason:    textutil.Clip(r.GetReason(), maxReason),
		UnixMilli: cmp.Or(r.GetUnixMilli(), tx.Now().UnixMilli()),
	}
}
