package e2e

import (
	"bytes"
	"strings"
	"testing"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

func TestATenantProvesANameAndItsNextOwnerTakesItOver(t *testing.T) {
	const name = "shop.customer.test"
	r := newRig(t)
	r.shard.Flags = append(r.shard.Flags, "--cname-target", "edge.platform.test", "--reserved-names", "platform.test")
	dns := r.useDNS()
	dns.Set("*.edge.platform.test", "A 127.0.0.1")
	r.run("tenant create globex")
	shellOf := func(tenant string) shell {
		r.site(tenant+"/web", newOrigin(t, tenant))
		token := strings.TrimSpace(r.run("token create --tenant " + tenant))
		return shell{t: t, env: []string{"SHINGLE_API=" + r.shard.API.String(), "SHINGLE_TOKEN=" + token}}
	}
	acme, globex := shellOf("acme"), shellOf("globex")
	claim := func(tenant string) *shinglev1.Domain {
		d, _ := r.api.GetDomain(patient(t), &shinglev1.GetDomainRequest{Name: "tenants/" + tenant + "/domains/" + name})
		return d // nil until it is added
	}
	acme.refuse(2, "reserved", "domain add login.platform.test --site acme/web")

	// The command waits while the customer sets the record, and no check is asked for.
	waited := make(chan string, 1)
	go func() {
		stdout, stderr, _ := acme.try("domain add " + name + " --site acme/web --wait --timeout 1m")
		waited <- stderr + stdout
	}()
	eventually(t, "the claim is checked", func() bool { return len(claim("acme").GetProblems()) > 0 })
	if r.hello(name) {
		t.Error("a pending claim is served")
	}
	target := claim("acme").GetDnsRecords()[0].GetValue()
	dns.Set(name, "CNAME "+target)
	if out := <-waited; !before(out, target, "active") {
		t.Fatalf("the command printed:\n%s", out)
	}
	r.expect(name, "acme")
	first := r.store.Serving(t, name).GetCertificate()

	globex.run("domain add " + name + " --site globex/web")
	if out := globex.run("domain check " + name); !before(out, "pending-verification", "proof-wrong") {
		t.Errorf("the check printed:\n%s", out)
	}
	r.expect(name, "acme")
	dns.Set(name, "CNAME "+claim("globex").GetDnsRecords()[0].GetValue())
	globex.run("domain check " + name)
	eventually(t, "the new owner is served", func() bool { return r.visit(name) == "globex" })
	conn := must(r.dial(patient(t), name, "h2"))(t)
	defer conn.Close()
	if leaf := conn.ConnectionState().PeerCertificates[0]; bytes.Contains(first.GetLeaf(), leaf.RawSubjectPublicKeyInfo) {
		t.Error("the new owner is served with the old one's key")
	}
	if d := claim("acme"); d.GetState() != shinglev1.Domain_PENDING_VERIFICATION {
		t.Errorf("the old owner has %v", d)
	}

	r.run("domain reinstate " + name + " --tenant acme --wait")
	if again := r.open(name, http2); !bytes.Equal(again.leaf.Raw, first.GetLeaf()) {
		t.Error("the old owner is not served with its own certificate")
	}
	r.expect(name, "acme")

	// A name that only a wildcard proves goes with that, whether the call or a shard sees to it.
	const login = "login.lent.test"
	pair := r.issue(login)
	r.run("domain add *.lent.test --site acme/web --verified --wait")
	acme.run("domain add "+login+" --site acme/web --wait", r.upload(pair.ChainPEM, pair.KeyPEM)...)
	r.expect(login, "acme")
	r.run("domain move *.lent.test --to-tenant globex --site globex/web --wait")
	r.expect(login, "globex")
	r.run("domain delete *.lent.test --wait")
	r.run("import --site acme/web --verified", writeFile(t, "*.lent.test\n"))
	eventually(t, "the name is proved again", func() bool { return r.store.Serving(t, login) != nil })
}
