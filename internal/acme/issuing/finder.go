package issuing

import (
	"slices"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/store"
)

// changeBuffer bounds the changes waiting to be looked at. A sweep finds what would not fit.
const changeBuffer = 16 << 10

// A Copy is a shard's copy of its serving records. Looking there costs etcd nothing.
type Copy interface {
	Ready() <-chan struct{}
	Observe(func(model.Key))
	Get(model.Key) (model.Answer, bool)
	Domains(model.Partition) ([]*model.Domain, error)
}

// onDuty is a copy, with the partitions that are to be worked on in it.
type onDuty struct {
	Copy
	duties func() model.PartitionSet
}

func (d onDuty) Duties() model.PartitionSet { return d.duties() }

// A finder tells which domains to look at between sweeps, whoever the issuer is. It belongs
// to one goroutine, which is to read its channels and call reviewLoans.
type finder struct {
	store   *store.Store
	copy    Copy
	changes chan model.Key
	resweep chan struct{} // changes did not fit, or a wildcard has stopped lending

	// loans has, for each wildcard that was seen to lend its certificate, a stand-in for
	// its borrowers. When that may no longer borrow, it takes a sweep to find them.
	loans map[model.Key]*model.Domain
}

func newFinder(s *store.Store, c Copy) *finder {
	f := &finder{
		store: s, copy: c, changes: make(chan model.Key, changeBuffer), resweep: make(chan struct{}, 1),
		loans: make(map[model.Key]*model.Domain),
	}
	c.Observe(f.observe)
	return f
}

func (f *finder) observe(key model.Key) {
	if key.Kind != model.KindDomain {
		return
	}
	select {
	case f.changes <- key:
	default:
		f.askForSweep()
	}
}

func (f *finder) askForSweep() { wake.Signal(f.resweep) }

// changed returns the domain at key and those of the changes waiting behind it, once each.
func (f *finder) changed(key model.Key) (domains []*model.Domain) {
	keys := []model.Key{key}
	for range min(len(f.changes), store.MaxBatch-1) {
		if key := <-f.changes; !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	for _, key := range keys {
		d, _ := f.domain(key)
		if d != nil {
			domains = append(domains, d)
		}
		f.checkLoan(key, d)
	}
	return domains
}

func (f *finder) domain(key model.Key) (d *model.Domain, known bool) {
	answer, known := f.copy.Get(key)
	d, _ = answer.Record.(*model.Domain)
	return d, known
}
