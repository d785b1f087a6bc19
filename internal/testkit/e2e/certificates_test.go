package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/certs/certstest"
)

func TestEveryKeyTypeThatIsAcceptedHandshakes(t *testing.T) {
	r := newRig(t)
	r.site("acme/web", newOrigin(t, "web"))
	for i, key := range certstest.AcceptedKeys() {
		name := fmt.Sprintf("key%d.acme.test", i)
		pair := r.ca.Issue(t, certstest.Spec{Names: []string{name}, Key: key.Key})
		keyPEM := strings.ReplaceAll(pair.KeyPEM, "PRIVATE KEY", "ED25519 PRIVATE KEY") // no label is believed
		r.run("domain add "+name+" --site acme/web --verified --wait", r.upload(pair.ChainPEM, keyPEM)...)
		r.expect(name, "web")
		conn, err := tls.Dial("tcp", r.addr, &tls.Config{ServerName: name, RootCAs: r.roots, MaxVersion: tls.VersionTLS12})
		if err != nil {
			t.Errorf("%s over TLS 1.2: %v", key.Type, err)
			continue
		}
		conn.Close()
	}
}

func TestAChainInAnyOrderAsWindowsSavesItIsServedInOrder(t *testing.T) {
	r := newRig(t)
	r.site("acme/web", newOrigin(t, "web"))
	pair := r.issue("shop.acme.test")
	file := "\ufeff" + strings.ReplaceAll(r.ca.RootPEM()+r.ca.Intermediate.CertPEM+pair.KeyPEM+pair.CertPEM, "\n", "\r\n")
	r.run("domain add shop.acme.test --site acme/web --verified --wait --cert " + writeFile(t, file))

	conn := must(r.dial(t.Context(), "shop.acme.test", http1))(t)
	defer conn.Close()
	if sent := conn.ConnectionState().PeerCertificates; len(sent) != 2 || !sent[0].Equal(pair.Cert) || !sent[1].Equal(r.ca.Intermediate.Cert) {
		t.Errorf("Envoy sent %d certificates, starting with %s; want the leaf and its intermediate", len(sent), sent[0].Subject)
	}
}

func TestARefusedUploadNamesTheCauseAndChangesNothing(t *testing.T) {
	r := newRig(t)
	r.serveOwn("*.acme.test", "web")
	neighbours := numbered("n%d.acme.test", 30)
	r.addBatch("web", neighbours)
	const name = "shop.acme.test"
	good := r.issue(name)
	r.run("domain add "+name+" --site acme/web --verified --wait", r.upload(good.ChainPEM, good.KeyPEM)...)
	r.expect(name, "web")

	pair := func(spec certstest.Spec) []string {
		spec.Names = []string{name}
		p := r.ca.Issue(t, spec)
		return r.upload(p.ChainPEM, p.KeyPEM)
	}
	der := must(x509.MarshalECPrivateKey(good.Key.(*ecdsa.PrivateKey)))(t)
	oldStyle := strings.Replace(certstest.PEM("EC PRIVATE KEY", der), "KEY-----\n",
		"KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-256-CBC,00112233445566778899AABBCCDDEEFF\n\n", 1)
	encrypted := must(asn1.Marshal(struct {
		Scheme pkix.AlgorithmIdentifier
		Data   []byte
	}{pkix.AlgorithmIdentifier{Algorithm: asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 13}}, make([]byte, 144)}))(t)
	other := r.issue("other.example.com")
	revision := func() int64 { return must(r.store.Etcd.Get(t.Context(), "any"))(t).Header.GetRevision() }
	start := revision()
	for _, c := range []struct {
		why   string
		flags []string
	}{
		{"match", r.upload(good.ChainPEM, r.issue(name).KeyPEM)},
		{"expired", pair(certstest.Spec{NotBefore: time.Now().AddDate(0, -3, 0), NotAfter: time.Now().AddDate(0, 0, -1)})},
		{"2048", pair(certstest.Spec{Key: certstest.RSAKey(1024)})},
		{"P-224", pair(certstest.Spec{Key: certstest.ECDSAKey(elliptic.P224())})},
		{"encrypted", r.upload(good.ChainPEM, certstest.PEM("ENCRYPTED PRIVATE KEY", encrypted))},
		{"encrypted", r.upload(good.ChainPEM, oldStyle)},
		{"other.example.com", r.upload(other.ChainPEM, other.KeyPEM)},
	} {
		r.refuse(2, c.why, "domain update "+name+" --wait", c.flags...)
	}
	if revision() != start {
		t.Error("a refused upload wrote to etcd")
	}
	for _, e := range []*edge{r.edge, r.newEdge("second", r.xds.Addr())} {
		if !e.open(name, http1).leaf.Equal(good.Cert) {
			t.Error("the good certificate is no longer served")
		}
		for _, neighbour := range neighbours {
			e.expect(neighbour, "web")
		}
	}
}

func TestAPrivateKeyShowsNowhere(t *testing.T) {
	r := newRig(t)
	r.site("acme/web", newOrigin(t, "web"))
	pair := r.issue("shop.acme.test")
	flags := r.upload(pair.ChainPEM, pair.KeyPEM)

	places := map[string]string{
		"the reply":          r.run("domain add shop.acme.test --site acme/web --verified --wait -o json", flags...),
		"a later reply":      r.run("domain get shop.acme.test -o json") + r.run("domain list -o json"),
		"a wrong name":       r.refuse(2, "shop.acme.test", "domain add other.acme.test --site acme/web", flags...),
		"a key as the chain": r.refuse(2, "certificate", "domain update shop.acme.test", r.upload(pair.KeyPEM, r.issue("shop.acme.test").KeyPEM)...),
		"a key as metadata":  r.refuse(2, "metadata", "domain update shop.acme.test --metadata", "note="+pair.KeyPEM),
		"a key as a site":    r.refuse(2, "line", "site put acme/other -f "+writeFile(t, pair.KeyPEM)),
	}
	// Rows that fail with the key in its own column, in each of the others, and spilt over lines.
	oneLine, columns := strings.ReplaceAll(pair.KeyPEM, "\n", ""), []string{"domain", "tenant", "site", "cert", "key", "redirect", "verified", "metadata", "kind"}
	good := []string{"other.acme.test", "acme", "web", `"` + pair.ChainPEM + `"`, `"` + pair.KeyPEM + `"`, "", "", "", ""}
	rows := []string{strings.Join(columns, ","), strings.Join(good, ",")}
	for i := range columns {
		for _, key := range []string{`"` + pair.KeyPEM + `"`, pair.KeyPEM, `"` + pair.KeyPEM, oneLine, strings.Split(pair.KeyPEM, "\n")[2]} {
			row := slices.Clone(good)
			row[0], row[i] = fmt.Sprintf("row%d.acme.test", len(rows)), key
			rows = append(rows, strings.Join(row, ","))
		}
	}
	for name, file := range map[string]string{
		"CSV":        strings.Join(rows, "\n"),
		"JSON Lines": fmt.Sprintf("{\"domain\":%q}\n{%[1]q:1}\n{\"key\":\"%[1]s\"}\n{\"kind\":\"site\",\"site\":\"acme/x\",\"config\":%[1]q}", pair.KeyPEM),
	} {
		for _, format := range []string{"table", "json"} {
			stdout, stderr, code := r.try("import --verified -o "+format, writeFile(t, file))
			places["an import of "+name+" as "+format] = stdout + stderr
			if code != 9 {
				t.Errorf("an import of %s: exit %d: %s", name, code, stderr)
			}
		}
	}
	places["an export"] = r.run("export") + r.run("export --format jsonl")
	places["the events"] = r.run("events")
	r.expect("shop.acme.test", "web")
	places["Envoy's config dump"] = r.admin("/config_dump")
	places["Envoy's log"] = r.envoy.Log.String()
	places["the shard's log"] = r.shard.Log.String()
	places["the shard's copy"] = string(must(os.ReadFile(filepath.Join(r.shard.Dir, "shard.db")))(t))
	for _, kv := range must(r.store.Etcd.Get(t.Context(), "", clientv3.WithPrefix()))(t).Kvs {
		places["etcd"] += string(kv.GetValue())
	}

	// The key itself, and what it comes to in base64 at each alignment, once and twice over.
	scalar := must(pair.Key.(*ecdsa.PrivateKey).Bytes())(t)
	forms := []string{string(scalar), hex.EncodeToString(scalar), strings.Trim(fmt.Sprintf("%d", scalar), "[]")}
	for _, secret := range [][]byte{scalar, []byte(strings.Split(pair.KeyPEM, "\n")[2])} {
		for skip := range 3 {
			forms = append(forms, base64.StdEncoding.EncodeToString(secret[skip:skip+9]), base64.StdEncoding.EncodeToString(secret[18+skip:27+skip]))
		}
	}
	places["the key file itself"] = pair.KeyPEM
	for place, text := range places {
		found := false
		for _, form := range forms {
			found = found || strings.Contains(text, form)
		}
		if found != (place == "the key file itself") {
			t.Errorf("in %s, finding the key is %v", place, found)
		}
	}
}
