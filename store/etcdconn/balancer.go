package etcdconn

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/endpointsharding"
	"google.golang.org/grpc/balancer/pickfirst"
	"google.golang.org/grpc/connectivity"
)

const balancerName = "shingle_etcd_member"

func init() { balancer.Register(memberBuilder{}) }

type memberBuilder struct{}

func (memberBuilder) Name() string { return balancerName }

func (memberBuilder) Build(cc balancer.ClientConn, options balancer.BuildOptions) balancer.Balancer {
	return endpointsharding.NewBalancer(&memberBalancer{ClientConn: cc}, options, balancer.Get(pickfirst.Name).Build, endpointsharding.Options{})
}

// A memberBalancer keeps a connection to every member, sends all calls to one, and moves
// to the next when a call times out or finds that one unavailable. A commit, which cannot
// be tried twice, thus goes to a member that has just answered. The client's own round
// robin would go on sending a frozen member its share.
type memberBalancer struct {
	balancer.ClientConn

	mu      sync.Mutex
	current string // the address of the member in use
}

// UpdateState is told of every change to the members' connections.
func (b *memberBalancer) UpdateState(state balancer.State) {
	ready := make(map[string]balancer.Picker)
	for _, member := range endpointsharding.ChildStatesFromPicker(state.Picker) {
		if member.State.ConnectivityState == connectivity.Ready {
			ready[member.Endpoint.Addresses[0].Addr] = member.State.Picker
		}
	}
	if len(ready) > 0 {
		state.Picker = &memberPicker{b, ready, slices.Sorted(maps.Keys(ready))}
	}
	b.ClientConn.UpdateState(state)
}

// A memberPicker chooses among the members that were connected at one time.
type memberPicker struct {
	*memberBalancer
	ready map[string]balancer.Picker
	order []string // the keys of ready
}

func (p *memberPicker) Pick(call balancer.PickInfo) (balancer.PickResult, error) {
	p.mu.Lock()
	if p.ready[p.current] == nil {
		p.current = p.order[rand.N(len(p.order))]
	}
	member := p.current
	p.mu.Unlock()

	result, err := p.ready[member].Pick(call)
	result.Done = func(done balancer.DoneInfo) {
		if done.Err != nil && (Overdue(call.Ctx) || Unavailable(done.Err)) {
			p.leave(member)
		}
	}
	return result, err
}

// leave moves on from a member, unless another call already has.
func (p *memberPicker) leave(member string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current == member {
		p.current = p.order[(slices.Index(p.order, member)+1)%len(p.order)]
	}
}
