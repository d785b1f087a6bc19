package review

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/traffic"
	"github.com/shingle-proxy/shingle/internal/traffic/ledger"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/tenantdb"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// maxAlerts is how many a tenant remembers. One that has had more thresholds in a month may hear of the first again.
const maxAlerts = 16

// reviewAlerts records an event for each threshold that a tenant has newly reached this month.
func (r *Reviewer) reviewAlerts(ctx context.Context, duties model.PartitionSet, now time.Time) error {
	active, err := r.Ledger.Active(ctx, now.Add(-time.Hour))
	if err != nil {
		return err
	}
	month, known := ledger.MonthOf(now), r.alerted
	r.alerted = make(map[string]bool)
	for _, account := range active {
		t := r.alerting(account, duties)
		if t == nil {
			continue
		}
		total, err := r.Ledger.Total(ctx, ledger.Query{Period: month, Account: account})
		if err != nil {
			return err
		}
		for m, threshold := range map[traffic.Measure]int64{traffic.Requests: t.GetUsageAlert().GetRequests(), traffic.BytesOut: t.GetUsageAlert().GetBytesOut()} {
			if threshold == 0 || total[m] < threshold {
				continue
			}
			alert := fmt.Sprintf("%s: %s reached %d", month.Start.Format("2006-01"), m, threshold)
			if !known[string(account)+alert] {
				if err := r.Store.Update(ctx, func(tx *store.Tx) error { return raise(tx, account, alert) }); err != nil {
					return err
				}
			}
			r.alerted[string(account)+alert] = true
		}
	}
	return nil
}

// alerting returns an account's tenant, if that is a duty and has an alert.
func (r *Reviewer) alerting(account traffic.Account, duties model.PartitionSet) *model.Tenant {
	id, uid := account.Tenant()
	if !duties.Has(model.TenantKey(id).Partition()) {
		return nil
	}
	answer, _ := r.Copy.Get(model.TenantKey(id))
	if t, _ := answer.Record.(*model.Tenant); t.GetMeta().GetUid() == uid && t.GetUsageAlert() != nil {
		return t
	}
	return nil
}

// raise records an alert, unless that has been done. An alert starts with its month.
func raise(tx *store.Tx, account traffic.Account, alert string) error {
	id, uid := account.Tenant()
	t, err := tenantdb.Get(tx, id)
	if errors.Is(err, store.ErrNotFound) || err == nil && t.GetMeta().GetUid() != uid {
		return nil
	} else if err != nil {
		return err
	}
	usage, err := usagedb.Get(tx, t.Key())
	if err != nil || slices.Contains(usage.GetAlerts(), alert) {
		return err
	}
	tx.Record(model.TenantEvent(shinglev1.Event_USAGE_ALERT, t).Saying(alert))
	month, _, _ := strings.Cut(alert, ":")
	_, err = usagedb.Change(tx, t.Key(), func(u *model.Usage) {
		kept := slices.DeleteFunc(u.GetAlerts(), func(other string) bool { return !strings.HasPrefix(other, month) })
		u.Alerts = append(slices.Delete(kept, 0, max(0, len(kept)+1-maxAlerts)), alert)
	})
	return err
}
