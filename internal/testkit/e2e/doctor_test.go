package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/certs/keyfile"
)

// diagnose runs doctor until it finds all of codes, or with none, nothing wrong. It returns the JSON.
func (s shell) diagnose(wantExit int, codes ...shinglev1.Finding_Code) (stdout string) {
	s.t.Helper()
	defer func() {
		if s.t.Failed() {
			s.t.Log(stdout)
		}
	}()
	eventually(s.t, "doctor finds what is expected", func() bool {
		var exit int
		stdout, _, exit = s.try("doctor -o json")
		checkup := new(shinglev1.Checkup)
		if exit != wantExit || protojson.Unmarshal([]byte(stdout), checkup) != nil {
			return false
		}
		missing := slices.Clone(codes)
		for _, f := range checkup.GetFindings() {
			missing = slices.DeleteFunc(missing, func(code shinglev1.Finding_Code) bool { return code == f.GetCode() })
		}
		return len(missing) == 0 && (len(codes) > 0 || checkup.GetLevel() == shinglev1.Finding_OK)
	})
	return stdout
}

func TestDoctorFindsWhatGoesWrongAnywhereInACluster(t *testing.T) {
	r := newRig(t)
	other := r.grow(1)[1]
	contains(t, "a sound cluster's findings", r.diagnose(0), "2 shards hold every partition twice", " on first")

	ending := r.ca.Issue(t, certstest.Spec{Names: []string{"shop.acme.test"}, NotBefore: time.Now().Add(-80 * 24 * time.Hour), NotAfter: time.Now().Add(time.Hour)})
	r.site("acme/web", newOrigin(t, "web"))
	r.run("domain add shop.acme.test --site acme/web --verified --wait", r.upload(ending.ChainPEM, ending.KeyPEM)...)
	r.expect("shop.acme.test", "web")
	r.refuse(8, "rejected", "site put acme/web --wait -f", rawSite(t, newOrigin(t, "bad"), "%NO_SUCH%"))
	contains(t, "the warnings", r.diagnose(0, shinglev1.Finding_UPLOADS_EXPIRING, shinglev1.Finding_SITES_REJECTED), ": shop.acme.test", ": acme/web")

	conn := must(grpc.NewClient(other.XDS.String(), grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
	defer conn.Close()
	old := &discoveryv3.DeltaDiscoveryRequest{Node: new(corev3.Node)}
	check(t, protojson.Unmarshal([]byte(`{"id": "old", "user_agent_name": "envoy", "user_agent_build_version": {"version": {"major_number": 1, "minor_number": 39}}}`), old.GetNode()))
	check(t, must(discoveryv3.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(patient(t)))(t).Send(old))
	contains(t, "the refusal", r.diagnose(10, shinglev1.Finding_ENVOY_REFUSED), "Envoy old is refused: this is Envoy 1.39.0")

	check(t, os.WriteFile(other.KeyFile, keyfile.New(), 0o600))
	contains(t, "the missing key", r.diagnose(10, shinglev1.Finding_KEY_MISSING), "shard "+other.id()+" lacks key "+r.store.Keyring().ID())

	r.shard.etcd.Cut()
	r.diagnose(10, shinglev1.Finding_ETCD_UNREACHABLE, shinglev1.Finding_SHARD_STALE)
	r.shard.etcd.Restore()
}

func TestDoctorSeesCertificatesForMutualTLSNearTheirEnd(t *testing.T) {
	r := newTLSRig(t)
	r.run("pki --lifetime 48h --out", r.pki)
	r.newTLSEdge(r.xdsAddr)
	r.diagnose(0, shinglev1.Finding_OWN_CERTIFICATE_EXPIRING, shinglev1.Finding_ENVOY_CERTIFICATE_EXPIRING)
}

func TestDoctorFindsNothingWrongWithDev(t *testing.T) {
	t.Parallel()
	d := startDev(t, filepath.Join(t.TempDir(), "data"), "--sample")
	contains(t, "the findings", d.diagnose(0), "the one shard")
	check(t, d.Stop())
}
