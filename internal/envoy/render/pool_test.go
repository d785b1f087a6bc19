package render

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/origin"
)

// The quota on origins counts the URLs of distinct pools, so it bounds Envoy's memory only if this holds.
func TestEachPoolIsOneClusterOfBoundedCostForEachURL(t *testing.T) {
	const mostForAURL = 512 << 10
	random := rand.New(rand.NewPCG(1, 1))
	network := Network{Addresses: make(map[string][]netip.Addr), Tenant: "acme"}
	var urls []string
	for i := range 4 {
		name := fmt.Sprintf("o%d.test", i)
		urls = append(urls, "https://"+name)
		for j := range 32 {
			network.Addresses[name] = append(network.Addresses[name], netip.AddrFrom4([4]byte{192, 0, 2, byte(j)}))
		}
	}
	settings := []*shinglev1.OriginTls{nil, {}, {ServerName: "o0.test"}, {CaPem: strings.Repeat("r", 64<<10)}}

	byPool, byName := make(map[string]Cluster), make(map[string]string)
	for range 400 {
		random.Shuffle(len(urls), func(i, j int) { urls[i], urls[j] = urls[j], urls[i] })
		primary := 1 + random.IntN(3)
		o := &shinglev1.Origin{
			Urls: urls[:primary], BackupUrls: urls[primary : primary+random.IntN(2)],
			Tls: settings[random.IntN(len(settings))], Protocol: shinglev1.Origin_Protocol(random.IntN(3)),
		}
		timeout := time.Duration(random.IntN(2)) * time.Second
		pool, cluster := origin.NewPool(o, timeout, nil), newCluster(clusterSource{origin: o, network: network, shortestTimeout: timeout})
		if other, seen := byPool[pool.ID]; seen && (other.Name != cluster.Name || other.Hash != cluster.Hash) {
			t.Fatalf("the pool %.200q has two clusters", pool.ID)
		}
		if other, seen := byName[cluster.Name]; seen && other != pool.ID {
			t.Fatalf("the pools %.200q and %.200q have one cluster", other, pool.ID)
		}
		if cluster.Cost > int64(pool.URLs())*mostForAURL {
			t.Fatalf("the pool %.200q costs %d KiB", pool.ID, cluster.Cost>>10)
		}
		byPool[pool.ID], byName[cluster.Name] = cluster, pool.ID
	}
}

func TestTheOrderOfAnOriginsURLsMakesNoOtherCluster(t *testing.T) {
	one := newCluster(clusterSource{origin: &shinglev1.Origin{Urls: []string{"https://a.test", "https://b.test"}}})
	other := newCluster(clusterSource{origin: &shinglev1.Origin{Urls: []string{"https://b.test", "https://a.test"}}})
	if one.Name != other.Name || one.Hash != other.Hash {
		t.Errorf("got the clusters %s and %s", one.Name, other.Name)
	}
}
