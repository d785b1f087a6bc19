package shard

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/shard/ring"
)

// There is no leader. Each shard amends the roster by these rules, which do no I/O, and
// writes it only if nobody else has meanwhile.

// MaxMembers is how many members' leases a transaction has room to compare.
const MaxMembers = 100

// A memberView is what a shard knows as it amends the roster.
type memberView struct {
	id, zone, address, fallback string
	loaded                      model.PartitionSet
	leaving                     bool

	alive     map[string]bool
	reaches   func(id string) bool
	now       time.Time
	dropAfter time.Duration
}

// amend returns the roster as it should be.
func (o memberView) amend(old *model.Roster) (*model.Roster, error) {
	r := proto.CloneOf(old)
	self := r.Member(o.id)
	if self == nil {
		self = &model.Member{Id: o.id}
		r.Members = append(r.Members, self)
		slices.SortFunc(r.GetMembers(), func(a, b *model.Member) int { return strings.Compare(a.GetId(), b.GetId()) })
	}
	self.Zone, self.Address, self.FallbackAddress, self.Loaded = o.zone, o.address, o.fallback, o.loaded.Bytes()
	for _, m := range r.GetMembers() {
		switch {
		case m == self && o.leaving:
			o.setState(m, shinglev1.Shard_LEAVING)
		case m == self:
			o.setState(m, shinglev1.Shard_ACTIVE)
		case m.Active() && !o.alive[m.GetId()]:
			o.setState(m, shinglev1.Shard_AWAY)
		}
	}
	r.Members = slices.DeleteFunc(r.GetMembers(), func(m *model.Member) bool {
		return m != self && !m.Active() && !o.alive[m.GetId()] && o.now.Sub(time.UnixMilli(m.GetGoneUnixMilli())) > o.dropAfter
	})
	if len(r.GetMembers()) > MaxMembers {
		return nil, fmt.Errorf("the cluster has %d shards, which is the limit", MaxMembers)
	}

	if members := ringOf(r.GetMembers()); !slices.Equal(members, ringOf(old.GetMembers())) {
		assign(r, members)
	}
	cover(r)
	// Giving a partition up is written before it is done. A shard that is leaving
	// then cannot count on a copy that is about to go.
	self.Loaded = o.loaded.Without(o.settled(r).Without(self.Wanted())).Bytes()
	return r, nil
}

func (o memberView) setState(m *model.Member, state shinglev1.Shard_State) {
	if m.GetState() == state {
		return
	}
	m.State, m.GoneUnixMilli = state, 0
	if !m.Active() {
		m.GoneUnixMilli = o.now.UnixMilli()
	}
}

func ringOf(members []*model.Member) []ring.Member {
	list := make([]ring.Member, len(members))
	for i, m := range members {
		list[i] = ring.Member{ID: m.GetId(), Zone: m.GetZone()}
	}
	return list
}

func active(r *model.Roster) []*model.Member {
	return slices.DeleteFunc(slices.Clone(r.GetMembers()), func(m *model.Member) bool { return !m.Active() })
}

// assign spreads the partitions over all members, whether or not they are running.
func assign(r *model.Roster, members []ring.Member) {
	sets := make(map[string]model.PartitionSet)
	for p, holders := range ring.Holders(members, model.Partitions) {
		for _, replica := range holders {
			add(sets, replica.ID, model.Partition(p))
		}
	}
	for _, m := range r.GetMembers() {
		m.Assigned = sets[m.GetId()].Bytes()
	}
}

func add(sets map[string]model.PartitionSet, id string, p model.Partition) {
	set := sets[id]
	set.Add(p)
	sets[id] = set
}

// cover gives each partition whose replicas are all gone to one member that is not: one
// that has it, or else one that was already loading it, or else by the ring.
func cover(r *model.Roster) {
	running := active(r)
	bare := model.AllPartitions()
	for _, m := range running {
		bare = bare.Without(model.SetOf(m.GetAssigned()))
	}
	sets := make(map[string]model.PartitionSet)
	for _, claim := range []func(*model.Member) []byte{(*model.Member).GetLoaded, (*model.Member).GetCovering} {
		for _, m := range running {
			rest := bare.Without(model.SetOf(claim(m)))
			sets[m.GetId()], bare = sets[m.GetId()].Union(bare.Without(rest)), rest
		}
	}
	if bare.Len() > 0 && len(running) > 0 {
		owners := ring.Owners(ringOf(running), model.Partitions)
		for p := range bare.All() {
			add(sets, owners[p].ID, p)
		}
	}
	for _, m := range r.GetMembers() {
		m.Covering = sets[m.GetId()].Bytes()
	}
}

// settled returns the partitions whose assigned replicas are all running, reachable and loaded.
// Another shard may drop its copy of only those. Each drop restarts that shard's etcd watches, so
// none is settled while any member is still loading, and the shard drops them all at once.
func (o memberView) settled(r *model.Roster) model.PartitionSet {
	set := model.AllPartitions()
	for _, m := range r.GetMembers() {
		assigned := model.SetOf(m.GetAssigned())
		switch {
		case !m.Active() || !o.reaches(m.GetId()):
			set = set.Without(assigned)
		case assigned.Without(model.SetOf(m.GetLoaded())).Len() > 0:
			return model.PartitionSet{}
		}
	}
	return set
}

// handedOver reports whether a member that is leaving may go: all that it has is loaded
// by a member that is staying, or there is none.
func handedOver(r *model.Roster, id string) bool {
	self, staying := r.Member(id), active(r)
	left := model.SetOf(self.GetLoaded())
	for _, m := range staying {
		left = left.Without(model.SetOf(m.GetLoaded()))
	}
	return !self.Active() && (left.Len() == 0 || len(staying) == 0)
}

// share returns what a member is to have on its disk.
func share(r *model.Roster, id string) model.PartitionSet {
	self := r.Member(id)
	return self.Wanted().Union(model.SetOf(self.GetLoaded()))
}
