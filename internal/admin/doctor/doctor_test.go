package doctor

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/eventlog"
	"github.com/shingle-proxy/shingle/store/membership"
	"github.com/shingle-proxy/shingle/store/rotation"
)

const day = 24 * time.Hour

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// sound returns the facts of two shards, each with an Envoy, that are just short of every finding.
func sound() *Facts {
	f := &Facts{
		Now: now, Cluster: &pb.Cluster{PartitionCount: model.Partitions}, Issuing: &pb.Issuing{Counts: new(pb.IssuingCounts)},
		Health:  []*model.Health{{Inventory: &model.Inventory{Partitions: model.AllPartitions().Bytes(), Certificates: 40}}, nil},
		Space:   store.Space{Size: 800 << 20, InUse: 400 << 20, Quota: 1000 << 20},
		Keys:    rotation.KeyStatus{Needed: []string{"k1"}},
		Backlog: eventlog.Backlog{Revisions: 50_000, Since: now.Add(-day)},
	}
	for _, id := range []string{"a", "b"} {
		end := timestamppb.New(now.Add(7 * day))
		f.Keys.Shards = append(f.Keys.Shards, membership.ShardKeys{ID: id, Alive: true, Presence: &model.Presence{KeyIds: []string{"k1", "k2"}}})
		f.Cluster.Shards = append(f.Cluster.Shards, &pb.Shard{Id: id, Reachable: true, LagRevisions: maxLag})
		f.Cluster.Routers = append(f.Cluster.Routers, &pb.Router{
			Id: id, Version: "v1.0.0", TlsExpireTime: end, Envoys: []*pb.Envoy{{Id: "envoy-" + id, Version: "1.40.2", TlsExpireTime: end}},
		})
	}
	return f
}

func (f *Facts) shard() *pb.Shard         { return f.Cluster.GetShards()[1] }
func (f *Facts) router() *pb.Router       { return f.Cluster.GetRouters()[1] }
func (f *Facts) envoy() *pb.Envoy         { return f.router().GetEnvoys()[0] }
func (f *Facts) counts() *model.Inventory { return f.Health[0].GetInventory() }

func TestEachCheckFires(t *testing.T) {
	one, five := model.TallyOf("x"), model.TallyOf("a", "b", "c", "d", "e")
	fired := make(map[pb.Finding_Code]bool)
	for _, tt := range []struct {
		change     func(*Facts)
		want, seen string
	}{
		{func(*Facts) {}, "", "etcd takes 800 MiB of its quota of 1000 MiB"},
		{func(f *Facts) { f.StoreErr = errors.New("no answer") }, "FAILURE ETCD_UNREACHABLE, WARNING NOT_CHECKED, WARNING NOT_CHECKED", "no answer"},
		{func(f *Facts) { f.Space.Full = true }, "FAILURE ETCD_ALARM", "out of space"},
		{func(f *Facts) { f.Space.Faults = []string{"alarm:CORRUPT"} }, "FAILURE ETCD_ALARM", "CORRUPT"},
		{func(f *Facts) { f.Space.Quota-- }, "WARNING ETCD_NEAR_QUOTA", "800 MiB"},
		{func(f *Facts) { f.Space.Quota = 840 << 20 }, "FAILURE ETCD_NEAR_QUOTA", "840 MiB"},
		{func(f *Facts) { f.Space.Quota = 0 }, "", "800 MiB, with"},
		{func(f *Facts) { f.Space = store.Space{Size: 2 << 30, InUse: 2 << 30} }, "WARNING NOT_CHECKED", "does not tell its quota"},
		{func(f *Facts) { f.Backlog.Since = now.Add(-2 * day) }, "WARNING ETCD_NOT_COMPACTED", "50000 revisions"},
		{func(f *Facts) { f.Space.InUse-- }, "WARNING ETCD_FRAGMENTED", "only 400 MiB"},
		{func(f *Facts) { f.Space = store.Space{Denied: true} }, "WARNING ETCD_STATUS_DENIED", "will not tell"},

		{func(f *Facts) { f.Cluster.UnheldPartitionCount = 1 }, "FAILURE PARTITIONS_UNHELD", "1 partition,"},
		{func(f *Facts) { f.Cluster.SingleHolderPartitionCount = 2 }, "WARNING PARTITIONS_SHORT_OF_HOLDERS", "2 partitions"},
		{func(f *Facts) {
			f.Cluster.SingleHolderPartitionCount, f.Cluster.Shards = 1024, f.Cluster.GetShards()[:1]
		}, "", "the one shard"},
		{func(f *Facts) {
			f.Cluster.Missing = []*pb.MissingProcess{{Kind: pb.MissingProcess_ROUTER, Id: "relay"}, {Kind: pb.MissingProcess_ENVOY, Id: "far"}}
		}, "FAILURE ROUTER_MISSING, FAILURE ENVOY_MISSING", "every wait: far"},
		{func(f *Facts) { f.Cluster.FleetFull = true }, "FAILURE FLEET_FULL", "20000 routers and Envoys"},
		{func(f *Facts) { f.shard().Reachable = false }, "WARNING SHARD_UNREACHABLE", ": b"},
		{func(f *Facts) { f.shard().Stale = true }, "FAILURE SHARD_STALE", ": b"},
		{func(f *Facts) { f.shard().LagRevisions++ }, "WARNING SHARD_STALE", ": b"},
		{func(f *Facts) { f.router().Stale = true }, "FAILURE ROUTER_STALE", ": b"},
		{func(f *Facts) { f.shard().UnreadableRecordCount = 1 }, "WARNING RECORDS_UNREADABLE", ": b"},
		{func(f *Facts) {
			f.Health[0].Copy = &model.CopyHealth{Shard: "a", DiskBytes: 1 << 30, FreeBytes: 100 << 20}
		}, "WARNING DISK_NEARLY_FULL", "100 MiB free"},
		{func(f *Facts) {
			f.Health[0].Copy = &model.CopyHealth{Shard: "a", DiskBytes: 1 << 40, FreeBytes: 2 << 30}
		}, "", "2 shards"},
		{func(f *Facts) { f.Health[0].Copy = &model.CopyHealth{Shard: "a", WriteError: "no space"} }, "FAILURE COPY_UNWRITABLE", "no space"},
		{func(f *Facts) {
			f.Health[0].Copy = &model.CopyHealth{Shard: "a", Damage: "a bad sum", DamageUnixMilli: now.UnixMilli()}
		}, "WARNING COPY_DAMAGED", "a bad sum"},
		{func(f *Facts) {
			f.Health[0].ResolverFailure = &model.ResolverFailure{Process: "a", Cause: "no answer"}
		}, "FAILURE RESOLVER_FAILING", "for a: no answer"},

		{func(f *Facts) { f.Keys.Shards[1].KeyIds = []string{"k2"} }, "FAILURE KEY_MISSING", "shard b lacks key k1"},
		{func(f *Facts) { f.Keys.Needed = []string{"k2", "k1"} }, "WARNING KEY_ROTATION_UNFINISHED", "to key k2"},
		{func(f *Facts) { f.Keys.Shards[1].Presence = nil }, "WARNING NOT_CHECKED", "they have: b"},

		{func(f *Facts) { f.router().TlsExpireTime = timestamppb.New(now.Add(day)) }, "WARNING OWN_CERTIFICATE_EXPIRING", "2030-01-02T00:00:00Z: b"},
		{func(f *Facts) { f.router().TlsExpireTime = timestamppb.New(now) }, "FAILURE OWN_CERTIFICATE_EXPIRING", ": b"},
		{func(f *Facts) { f.envoy().TlsExpireTime = timestamppb.New(now) }, "WARNING ENVOY_CERTIFICATE_EXPIRING", ": envoy-b"},

		{func(f *Facts) { f.counts().Expired = one }, "WARNING CERTIFICATES_EXPIRED", ": x"},
		{func(f *Facts) { f.counts().Expired = five }, "FAILURE CERTIFICATES_EXPIRED", ": a, b, c and 2 more"},
		{func(f *Facts) { f.counts().Overdue, f.counts().Certificates = one, 1 }, "WARNING RENEWALS_OVERDUE", ": x"},
		{func(f *Facts) { f.counts().Overdue = five }, "FAILURE RENEWALS_OVERDUE", "2 more"},
		{func(f *Facts) { f.counts().UploadsExpiring = five }, "WARNING UPLOADS_EXPIRING", "2 more"},
		{func(f *Facts) { f.Issuing.Counts.RenewalFailing = 2 }, "WARNING RENEWALS_FAILING", "2 certificates"},
		{func(f *Facts) { f.Issuing.Counts.Revoked = 1 }, "WARNING CERTIFICATES_REVOKED", "1 certificate"},
		{func(f *Facts) {
			f.Issuing.Cas = []*pb.CertificateAuthority{{Directory: "first", Problem: &pb.Problem{Message: "it is down"}}, {Directory: "second"}}
		}, "WARNING CA_HELD_UP", "at first: it is down"},
		{func(f *Facts) { f.Issuing.Paused = true }, "WARNING ISSUING_PAUSED", "paused"},
		{func(f *Facts) { f.Issuing.Problem = &pb.Problem{Message: "the CA is down"} }, "WARNING ISSUING_HELD_UP", "the CA is down"},
		{func(f *Facts) {
			f.Issuing.Accounts = []*pb.AcmeAccount{
				{Url: "old", Refusal: "unknown", RefuseTime: timestamppb.New(now.Add(-8 * day))},
				{Url: "last", Refusal: "deactivated", RefuseTime: timestamppb.New(now.Add(-day))},
				{Url: "new", Current: true},
			}
		}, "WARNING ACME_ACCOUNT_REFUSED", "last: deactivated"},
		{func(f *Facts) { f.counts().Partitions[0] = 1 }, "WARNING NOT_CHECKED, WARNING NOT_CHECKED", "7 partitions"},

		{func(f *Facts) { f.counts().UnavailableSites = one }, "FAILURE SITES_UNAVAILABLE", ": x"},
		{func(f *Facts) { f.counts().RejectedDomains = one }, "WARNING DOMAINS_REJECTED", ": x"},
		{func(f *Facts) {
			f.counts().RejectedSites, f.Health[1] = one, &model.Health{Inventory: &model.Inventory{RejectedSites: five}}
		}, "WARNING SITES_REJECTED", "3 more"},

		{func(f *Facts) { f.Cluster.Routers = []*pb.Router{{Id: "a"}} }, "WARNING NO_ENVOYS", "no Envoy"},
		{func(f *Facts) { f.Health[0].Refusal = &model.Rejection{Envoy: "e", Reason: "old"} }, "FAILURE ENVOY_REFUSED", "Envoy e is refused: old"},
		{func(f *Facts) { f.envoy().Version = "1.40.3" }, "WARNING ENVOY_VERSIONS_MIXED", "1.40.2 on envoy-a; 1.40.3 on envoy-b"},
		{func(f *Facts) { f.envoy().Version = "1.400.0" }, "WARNING ENVOY_UNTESTED, WARNING ENVOY_VERSIONS_MIXED", "not 1.400.0 on envoy-b"},
		{func(f *Facts) { f.router().Version = "v1.1.0" }, "WARNING SHINGLE_VERSIONS_MIXED", "v1.0.0 on a; v1.1.0 on b"},
	} {
		f := sound()
		tt.change(f)
		checkup := f.Check()
		var got, seen []string
		for _, finding := range checkup.GetFindings() {
			fired[finding.GetCode()], seen = true, append(seen, finding.GetSeen())
			if finding.GetLevel() != pb.Finding_OK {
				got = append(got, fmt.Sprint(finding.GetLevel(), " ", finding.GetCode()))
			}
			if finding.GetSeen() == "" || (finding.GetAdvice() == "") != (finding.GetLevel() == pb.Finding_OK) {
				t.Errorf("incomplete: %v", finding)
			}
		}
		if strings.Join(got, ", ") != tt.want || !strings.Contains(strings.Join(seen, "\n"), tt.seen) ||
			!strings.HasPrefix(tt.want+"OK", checkup.GetLevel().String()) {
			t.Errorf("got %v %q and %q\nwant %s and %q", checkup.GetLevel(), got, seen, tt.want, tt.seen)
		}
	}

	manual, err := os.ReadFile("../../../docs/operations/runbook.md")
	if err != nil {
		t.Fatal(err)
	}
	for number, name := range pb.Finding_Code_name {
		if number != 0 && (!fired[pb.Finding_Code(number)] || !strings.Contains(string(manual), "`"+name+"`")) {
			t.Errorf("%s needs a case here, and a line in the manual", name)
		}
	}
}
