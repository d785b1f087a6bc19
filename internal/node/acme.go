package node

import (
	"go.opentelemetry.io/otel/metric"

	"github.com/shingle-proxy/shingle/internal/acme/challenge/present"
	"github.com/shingle-proxy/shingle/internal/acme/issuing"
	"github.com/shingle-proxy/shingle/internal/ownership"
	"github.com/shingle-proxy/shingle/shard"
)

// scheduler returns the shard's part in issuing by ACME, and tells verifier which CAs it uses.
func (c Shard) scheduler(s *shard.Shard, routers present.Waiter, verifier *ownership.Verifier, meter metric.Meter) *issuing.Scheduler {
	scheduler := issuing.NewScheduler(issuing.SchedulerConfig{
		ACME: *c.ACME, Shard: c.ID, Store: c.Store, Copy: s, DNS: verifier.DNS, Confirm: verifier.Confirm,
		Presenter: present.New(c.Store, routers), Meter: meter, Log: c.Log,
		Duties: s.Duties,
	})
	verifier.CAs = scheduler.InCAA
	return scheduler
}
