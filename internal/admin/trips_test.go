package admin_test

import (
	"testing"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// Round trips to etcd are most of the time from a write to its being served.
func TestWritingADomainTakesFewRoundTrips(t *testing.T) {
	server := limitedReplica(start(t))
	c := connect(t, server.Server, server.Operator)

	// The token, the name, the site, and the commit.
	const most = 4
	d := must(c.addDomain(acme, "shop.example.com", &pb.Domain{Site: acme + "/sites/web", Vouched: true}))
	if n := server.etcd.requests.Swap(0); n == 0 || n > most {
		t.Errorf("a create took %d", n)
	}
	must(c.editDomain(&pb.Domain{Name: d.GetName(), Metadata: map[string]string{"plan": "gold"}}, "metadata"))
	if n := server.etcd.requests.Swap(0); n == 0 || n > most {
		t.Errorf("an update took %d", n)
	}
}
