package cli

import (
	"fmt"
	"testing"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
)

func TestCluster(t *testing.T) {
	sh, _ := online(t)
	equal(t, sh.ok("cluster"), `SHARD  ZONE  ADDRESS         STATE   REACHABLE  ASSIGNED  LOADED  STALE  LAG  UNREADABLE
a      east  127.0.0.1:7701  active  yes        1024      1000    no     3    1
b      -     127.0.0.1:7702  away    no         1024      -       -      -    -

ROUTER  RELAY  STALE  SUBSCRIPTIONS  ENVOYS  VERSION
a       no     no     0              0       v1.0.0
edge    yes    yes    12             1       v1.0.0

ENVOY    ROUTER  HOSTNAMES  MEMORY        VERSION
envoy-1  edge    5          3 of 512 MiB  1.40.2

MISSING  KIND    ROUTER  LAST SEEN             HOLDS UP WAITS UNTIL
b        router  -       2030-01-01T12:00:00Z  2030-01-01T12:10:00Z
envoy-2  envoy   b       2030-01-01T12:00:00Z  2030-01-01T12:10:00Z

1024 partitions: 1000 with only one holder; 24 with no holder, whose names cannot be loaded
`)
	equal(t, coverage(&shinglev1.Cluster{PartitionCount: 1024}), "1024 partitions: none short of holders")
	equal(t, decode(t, sh.ok("cluster -o json"), new(shinglev1.Cluster)).GetUnheldPartitionCount(), 24)
	contains(t, sh.as("acme").run("cluster").stderr, "only the operator calls")
}

func TestDismiss(t *testing.T) {
	sh, _ := online(t)
	equal(t, sh.ok("cluster dismiss b"), `DISMISSED  KIND    ROUTER  LAST SEEN
b          router  -       2030-01-01T12:00:00Z
envoy-2    envoy   b       2030-01-01T12:00:00Z
`)
	contains(t, sh.ok("cluster dismiss envoy-2 --dry-run"), "WOULD DISMISS")
	equal(t, sh.run("cluster dismiss a").code, exitNotFound)
	equal(t, sh.run("cluster dismiss").code, exitUsage)
	equal(t, sh.run("cluster dismis b").code, exitUsage)
}

func TestLocate(t *testing.T) {
	sh, _ := online(t)
	equal(t, sh.ok("domain locate Shop.Example.com."), fmt.Sprintf(`shop.example.com is in partition %d

SHARD  ZONE  ADDRESS         STATE   REACHABLE  ASSIGNED  LOADED  STALE
a      east  127.0.0.1:7701  active  yes        yes       yes     no
b      -     127.0.0.1:7702  away    no         yes       -       -
`, model.PartitionOf("shop.example.com")))
	equal(t, decode(t, sh.ok("domain locate *.example.com -o json"), new(shinglev1.LocateHostnameResponse)).GetHostname(), "*.example.com")
	equal(t, offline(t).run("domain locate a..b").code, exitUsage)
}
