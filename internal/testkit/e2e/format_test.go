package e2e

import (
	"archive/zip"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/certs/certstest"
)

var newSample = flag.String("new-sample", "", "first add a data folder of this `name` to testdata; none is ever replaced")

const (
	sampleName = "shop.acme.test"
	sampleRoot = "sample-root.pem"
)

// Each sample is a data folder as some release left it: etcd's files, the shard's copy,
// the key and the token.
func TestDataFoldersOfEveryReleaseAreStillServed(t *testing.T) {
	t.Parallel()
	if *newSample != "" {
		addSample(t, "testdata/"+*newSample+".zip")
	}
	samples := must(filepath.Glob("testdata/*.zip"))(t)
	if len(samples) == 0 {
		t.Fatal("there is no sample")
	}
	for _, sample := range samples {
		archive, dir := must(zip.OpenReader(sample))(t), t.TempDir()
		check(t, os.CopyFS(dir, archive))
		check(t, archive.Close())
		token := must(os.ReadFile(filepath.Join(dir, "token")))(t)

		d := startDev(t, dir)
		d.roots.AppendCertsFromPEM(must(os.ReadFile(filepath.Join(dir, sampleRoot)))(t))
		d.expect(sampleName, "kept")
		if d.vars["SHINGLE_TOKEN"] != strings.TrimSpace(string(token)) {
			t.Errorf("%s: its token has been replaced", sample)
		}
		if found := d.run("domain list shop --site acme/web"); !strings.Contains(found, sampleName) {
			t.Errorf("%s: a search finds only:\n%s", sample, found)
		}
		d.run("site put acme/web --wait --file", writeFile(t, "origins: {default: {url: "+newOrigin(t, "edited").URL+"}}"))
		d.expect(sampleName, "edited")
		check(t, d.Stop())
	}
}

func addSample(t *testing.T, path string) {
	t.Helper()
	dir, ever := t.TempDir(), time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	pair := certstest.SelfSigned(t, certstest.Spec{Names: []string{sampleName}, NotBefore: ever, NotAfter: ever.AddDate(200, 0, 0)})
	check(t, os.WriteFile(filepath.Join(dir, sampleRoot), []byte(pair.CertPEM), 0o600))
	d := startDev(t, dir)
	d.run("tenant create acme")
	d.run("site put acme/web --file", writeFile(t, "routes: [{respond: {body: kept}}]"))
	d.run("domain add "+sampleName+" --site acme/web --verified --wait --cert", filepath.Join(dir, sampleRoot), "--key", writeFile(t, pair.KeyPEM))
	check(t, d.Stop())
	check(t, os.RemoveAll(filepath.Join(dir, "envoy"))) // written anew at each start, with this machine's paths

	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	file := must(os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644))(t)
	archive := zip.NewWriter(file)
	check(t, archive.AddFS(os.DirFS(dir)))
	check(t, archive.Close())
	check(t, file.Close())
}
