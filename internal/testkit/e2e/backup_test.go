package e2e

import (
	"bytes"
	"crypto/x509"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/certs/keyfile"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/store/storetest"
)

// onStore returns a shell whose `shingle store` reaches f with a key file.
func onStore(t *testing.T, f *storetest.Fixture, keyFile string) shell {
	t.Helper()
	return shell{t, []string{"SHINGLE_ETCD=" + f.Listen(t), "SHINGLE_KEY_FILE=" + keyFile}}
}

// restoredRig starts a shard and an Envoy on a store that has been restored.
func restoredRig(t *testing.T, f *storetest.Fixture, token string, roots *x509.CertPool) *rig {
	t.Helper()
	r := &rig{t: t, store: f, ca: certstest.NewCA(t), token: token, roots: roots}
	r.shard = r.newShard()
	r.shell, r.api = r.shard.shell, r.shard.api
	r.edge = r.newEdge("restored", r.shard.XDS.String())
	return r
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("got %q, want %q in it", got, part)
		}
	}
}

func TestABackupIsRestoredUnderRunningShardsAndIntoAnEmptyEtcd(t *testing.T) {
	const kept, deleted, added = "kept.test", "deleted.test", "added.test"
	r := newRig(t)
	r.serveOwn(kept, "kept")
	r.serveOwn(deleted, "deleted")
	operator, file := onStore(t, r.store, r.shard.KeyFile), filepath.Join(t.TempDir(), "backup")
	wantText(t, operator.run("store backup", file), "2 tenants, 3 sites and 3 domains")
	wantText(t, shell{t: t}.run("store verify", file), "is whole", r.store.Keyring().ID())

	r.site("acme/kept", newOrigin(t, "late"))
	r.serveOwn(added, "added")
	r.run("domain delete --wait " + deleted)
	r.expect(kept, "late")
	r.expect(added, "added")
	operator.refuse(1, "add --replace", "store restore", file)
	operator.run("store restore --replace", file)
	eventually(t, "Envoy serves the backup", func() bool {
		return r.visit(kept) == "kept" && r.visit(deleted) == "deleted" && r.visit(added) != "added"
	})

	// etcd is lost. Nothing that is refused leaves a trace in the new one.
	empty := storetest.Empty(t, r.store.KeyFile)
	operator = onStore(t, empty, r.shard.KeyFile)
	r.shard.etcd.Retarget(empty.Listen(t))
	r.shard.etcd.Cut()
	r.shard.etcd.Restore()
	r.shard.await("etcd has no store any more")
	backup := must(os.ReadFile(file))(t)
	operator.refuse(1, "cut short", "store restore", writeFile(t, string(backup[:len(backup)-5])))
	operator.refuse(1, "does not hold key", "store restore --key-file", writeFile(t, string(keyfile.New())), file)
	operator.refuse(2, "no such file", "store restore --key-file", file+".missing", file)
	operator.refuse(1, "has no store", "store backup", file)
	operator.refuse(1, "is not a backup", "store backup", r.shard.KeyFile)
	if beside := must(os.ReadDir(filepath.Dir(file)))(t); len(empty.Dump(t)) > 0 || len(beside) != 1 || !bytes.Equal(must(os.ReadFile(file))(t), backup) {
		t.Errorf("after refusals etcd has %d keys, and the backup has changed or is among %v", len(empty.Dump(t)), beside)
	}

	piped := exec.CommandContext(patient(t), shingleBinary, "store", "restore", "-")
	piped.Env, piped.Stdin = operator.env, bytes.NewReader(backup)
	wantText(t, string(must(piped.CombinedOutput())(t)), "restored 2 tenants")
	r.run("site put acme/kept --wait --origin " + newOrigin(t, "anew").URL)
	r.expect(kept, "anew")
}

func TestStandalonesBackupRestoresIntoAClusterAndAnotherFolder(t *testing.T) {
	t.Parallel()
	const name = "shop.acme.test"
	dir, operator, file := t.TempDir(), shell{t: t}, filepath.Join(t.TempDir(), "backup")
	d := startDev(t, dir)
	d.run("tenant create acme")
	d.run("site put acme/web --origin " + newOrigin(t, "web").URL)
	d.run("domain add " + name + " --site acme/web --verified --wait")
	running := writeFile(t, operator.run("store backup - --data", dir))
	oldKey := writeFile(t, string(must(os.ReadFile(filepath.Join(dir, "key")))(t)))
	rotate := func(timeout string) {
		operator.run("store key rotate --timeout "+timeout+" "+operator.run("store key add --data", dir)+" --data", dir)
	}
	rotate("2m")
	d.expect(name, "web")
	check(t, d.Stop())
	rotate("0s") // there is no shard to wait for
	operator.run("store backup --data", dir, file)

	// The cluster has a key of its own.
	f := storetest.Empty(t, keyfile.New())
	cluster := onStore(t, f, writeFile(t, string(f.KeyFile)))
	cluster.refuse(1, "--backup-key-file", "store restore", running)
	cluster.refuse(2, "not both", "store restore --data", dir, running)
	cluster.run("store restore --backup-key-file", oldKey, running)
	r := restoredRig(t, f, d.vars["SHINGLE_TOKEN"], d.roots)
	r.expect(name, "web")
	r.serve("acme/web", "next.acme.test") // by the same token, and the same CA
	r.expect("next.acme.test", "web")

	other := filepath.Join(t.TempDir(), "new")
	operator.refuse(2, "no such file", "store restore --data", other, file)
	if _, err := os.Stat(other); err == nil {
		t.Error("a restore without a key has made the folder")
	}
	operator.run("store restore --data", other, "--key-file", filepath.Join(dir, "key"), file)
	startDev(t, other, "--key-file", filepath.Join(dir, "key")).expect(name, "web")

	check(t, os.WriteFile(filepath.Join(dir, "format"), []byte("2\n"), 0o600))
	operator.refuse(1, "use the later release", "store backup --data", dir, file)
	operator.refuse(1, "use the later release", "dev", devFlags(t, dir)...)
}

func TestTheKeyIsRotatedUnderTraffic(t *testing.T) {
	r := newRig(t)
	r.serveOwn("shop.acme.test", "web")
	names := numbered("n%d.acme.test", 60) // each with a key of its own
	r.addBatch("web", names[:40])
	shards := r.grow(1)
	keys := writeFile(t, string(r.store.KeyFile))
	operator, oldID, backup := onStore(t, r.store, keys), r.store.Keyring().ID(), filepath.Join(t.TempDir(), "backup")
	operator.run("store backup", backup)
	distribute := func(to ...*shard) {
		for _, s := range to {
			check(t, os.Rename(writeFile(t, string(must(os.ReadFile(keys))(t))), s.KeyFile))
		}
	}
	awaitStatus := func(row string) {
		t.Helper()
		eventually(t, "the status has "+row, func() bool {
			return strings.Contains(strings.Join(strings.Fields(operator.run("store key status --count")), " "), row)
		})
	}

	id := strings.TrimSpace(operator.run("store key add"))
	distribute(shards[0])
	awaitStatus(id + " 0 1 of 2 no")
	awaitStatus(oldID + " 44 2 of 2 it seals") // with the local CA's, and the keys of session tickets
	before := r.store.Dump(t)["identity"]
	operator.refuse(1, "shard "+shards[1].id()+" lacks key "+id, "store key rotate --timeout 0s "+id)
	operator.refuse(1, "it seals new secrets", "store key remove "+oldID)
	operator.refuse(1, "does not hold key", "store key rotate "+id+" --key-file", writeFile(t, string(keyfile.New())))
	if r.store.Dump(t)["identity"] != before {
		t.Error("a rotation that was refused has changed the store")
	}

	// Names are first visited, and others added, for as long as the rotation takes.
	distribute(shards[1])
	rotation := exec.CommandContext(patient(t), shingleBinary, "store", "key", "rotate", id, "--rate", "20")
	rotation.Env = operator.env
	rotating := must(harness.Start(rotation))(t)
	t.Cleanup(rotating.Kill)
	eventually(t, "the rotation starts", func() bool { return r.store.Dump(t)["identity"] != before })
	for i, name := range names[40:] {
		shards[i%2].run("domain add " + name + " --verified --wait --site acme/web")
		r.expect(name, "web")
		r.expect(names[i], "web")
	}
	check(t, rotating.Await(patient(t), "again; the store needs only key "+id, 1))

	awaitStatus(id + " 64 2 of 2 it seals new secrets " + oldID + " 0 2 of 2 no")
	operator.run("store key remove " + oldID)
	distribute(shards...)
	operator.refuse(1, oldID, "store verify", backup)
	operator.run("store verify --backup-key-file", keys+".retired-"+oldID, backup)

	// The copy on disk needs only the new key, and refuses the old.
	s := shards[1]
	check(t, s.Stop())
	operator.refuse(1, "does not hold key \""+id, "shard --data", s.Dir, "--key-file", keys+".retired-"+oldID,
		"--api-addr", s.API.String(), "--xds-addr", s.XDS.String(), "--link-addr", s.Link.String())
	s.etcd.Cut()
	shards[0].link.Cut()
	s.start()
	alone := r.newEdge("alone", s.XDS.String())
	for _, name := range names {
		alone.expect(name, "web")
	}
	s.etcd.Restore()
	shards[0].link.Restore()
	if log := s.Log.String() + shards[0].Log.String(); strings.Contains(log, "cannot read a record") {
		t.Errorf("a shard could not read a record:\n%s", tail(log))
	}
}
