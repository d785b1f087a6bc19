package store_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/backup"
	"github.com/shingle-proxy/shingle/store/deleteddb"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/eventlog"
	"github.com/shingle-proxy/shingle/store/issuingdb"
	"github.com/shingle-proxy/shingle/store/managerdb"
	"github.com/shingle-proxy/shingle/store/rulesdb"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/storetest"
	"github.com/shingle-proxy/shingle/store/tenantdb"
	"github.com/shingle-proxy/shingle/store/tokendb"
	"github.com/shingle-proxy/shingle/store/webhookdb"
)

var newSample = flag.String("new-sample", "", "add a backup of this `name` to testdata, with every kind of record; none is ever replaced")

const (
	claimed, gone                      = "claimed.example.com", "gone.example.com"
	headerReference, passwordReference = "sealed:header:a", "sealed:password:b"
)

var signer = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))

// everything returns a store, sealed with testKey, that has every kind of record and of secret.
func everything(t *testing.T) *storetest.Fixture {
	t.Helper()
	f := storetest.Empty(t, []byte(testKey+"\n"))
	must(t, f.Init(t.Context()))
	f.AddTenant(t, "acme")
	f.AddTenant(t, "other")
	ca, err := certs.NewCA("test", time.Now())
	must(t, err)
	for i := range 2 * 128 { // so that a segment of the log is closed
		if i%64 != 0 {
			f.PutRaw(t, "cluster/knock/filler", "")
			continue
		}
		f.Write(t, func(tx *store.Tx) error {
			tx.SetAuthor("alice")
			tx.Record(model.DomainEvent(shinglev1.Event_CREATED, storetest.Domain("acme", shop)).Saying(strings.Repeat("!", i/64)))
			return nil
		})
	}
	must(t, eventlog.Trim(t.Context(), f.Store, time.Now(), store.DefaultRetention))
	f.Write(t, func(tx *store.Tx) error {
		tenant, err := tenantdb.Get(tx, "acme")
		must(t, err)
		tenant.DisplayName, tenant.Metadata, tenant.Quota = "Acme", map[string]string{"plan": "gold"}, &shinglev1.Quota{Domains: proto.Int32(9)}
		managerdb.Assign(tx, "tenants/acme", tenant.GetMeta(), "platform")
		must(t, tenantdb.Put(tx, tenant))
		site, err := sitedb.Get(tx, "acme", "web")
		must(t, err)
		site.Shared, site.AllowedRanges = true, []string{"10.0.0.0/8"}
		site.Config = &shinglev1.SiteConfig{Origins: map[string]*shinglev1.Origin{"app": {
			Url: "https://app.example.net", SecretHeader: &shinglev1.SecretHeader{Name: "x-edge", Value: headerReference},
		}}}
		site.Secrets = tx.Keyring().SealSecrets(map[string]string{headerReference: "open sesame"}, schema.SiteContext(site.Key()))
		deployment, locked := new(model.Deployment), &shinglev1.Policy{Passwords: map[string]string{"ann": passwordReference}}
		deployment.Rules, err = rulesdb.Replace(tx, "", nil, model.PlatformPolicy, &model.Rules{Policy: locked}, map[string]string{passwordReference: "digest"})
		must(t, err)
		must(t, rulesdb.PutDeployment(tx, deployment))
		must(t, sitedb.Put(tx, site))
		must(t, domaindb.PutEdges(tx, &model.Edges{Edges: []*model.Edge{{Addresses: []string{"192.0.2.1"}, CnameTarget: "edge.example.net"}}}))
		must(t, issuingdb.PutChallenges(tx, &model.Challenges{Id: "00", Answers: []*model.ChallengeAnswer{{Question: "q", Value: "v", ExpireUnix: 7}}}))
		must(t, issuingdb.PutControl(tx, &model.IssuingControl{Paused: true, Reissues: 1, ReissuePerHour: 2, ReissueUnixMilli: 3}))
		must(t, issuingdb.EditAllowances(tx, []string{"example.com"}, func(a []*model.Allowance) { a[0].FullUnixMilli = 7 }))
		must(t, tokendb.Create(tx, &model.Token{Id: tokendb.ID(tenant, 1), Tenant: "acme", SecretHash: []byte("hash"), Salt: []byte("salt")}))
		hook := &model.Webhook{Tenant: "acme", TenantUid: tenant.GetMeta().GetUid(), Id: "crm", Url: "https://crm.example.net/hooks", PreviousExpireUnixMilli: 1}
		hook.Key, hook.PreviousKey = tx.Keyring().Seal([]byte("new"), schema.WebhookContext(hook)), tx.Keyring().Seal([]byte("old"), schema.WebhookContext(hook))
		must(t, webhookdb.Create(tx, hook))
		progress, err := webhookdb.Progress(tx, webhookdb.RefOf(hook))
		must(t, err)
		must(t, webhookdb.PutProgress(tx, webhookdb.RefOf(hook), progress, &shinglev1.WebhookAttempt{MessageId: "msg_test", StatusCode: 204}))
		_, err = issuingdb.AddAccount(tx, "https://ca.example.net/directory", signer, true)
		must(t, err)
		return issuingdb.PutAuthority(tx, ca)
	})

	served, claim, deleted := storetest.Domain("acme", shop), pending("other", claimed), storetest.Domain("acme", gone)
	for _, d := range []*model.Domain{served, claim, deleted} {
		bundle := storetest.Bundle(t, d.GetHostname())
		bundle.Key, d.Metadata = []byte("the key of "+d.GetHostname()), map[string]string{"customer": "7"}
		f.Upload(t, d, bundle)
	}
	f.Write(t, func(tx *store.Tx) error {
		_, err := deleteddb.Discard(tx, deleted, store.Retention{DeletedFor: 200 * 365 * 24 * time.Hour, DeletedPerTenant: 1}, true)
		must(t, err)
		must(t, domaindb.StartCheck(tx, claim))
		must(t, domaindb.SetIssuerProblem(tx, served, &shinglev1.Problem{Code: shinglev1.Problem_AWAITING_ALLOWANCE, Message: "wait"}))
		order := model.NewOrder(served)
		order.Attempt = &model.Attempt{Turn: 1, Url: "https://ca.example.net/order/1", ByDns: true, KeyAuthorization: "proof"}
		key, err := x509.MarshalPKCS8PrivateKey(signer)
		must(t, err)
		f.Keyring().SealOrderKey(order, key)
		return issuingdb.PutOrder(tx, order)
	})
	f.PutRaw(t, "issuing/sooner/"+shop, "")
	f.PutRaw(t, "review/00c/acme/*.example.com", "")
	return f
}

// useEverything reads such a store as its users do, and opens each of its secrets.
func useEverything(t *testing.T, s *store.Store) {
	t.Helper()
	must(t, s.View(t.Context(), func(tx *store.Tx) error {
		served, err := domaindb.Serving(tx, hostname.MustParse(shop))
		must(t, err)
		claim, err := domaindb.Get(tx, "other", hostname.MustParse(claimed))
		must(t, err)
		deleted, err := deleteddb.Get(tx, "acme", hostname.MustParse(gone))
		must(t, err)
		for _, d := range []*model.Domain{served, claim, deleted.GetDomain()} {
			if key, err := s.Keyring().PrivateKey(d); err != nil || string(key) != "the key of "+d.GetHostname() {
				t.Errorf("the key of %q is not as it was: %v", d.GetHostname(), err)
			}
		}
		order, err := issuingdb.Order(tx, shop)
		must(t, err)
		orderKey, err := s.Keyring().OrderKey(order)
		must(t, err)
		fleet, err := issuingdb.Fleet(tx)
		must(t, err)
		accountKey, err := s.Keyring().AccountKey(fleet.Accounts[0])
		must(t, err)
		if !signer.Equal(orderKey) || !signer.Equal(accountKey) || !fleet.Control.GetPaused() || !slices.Equal(fleet.RetryNow, []string{shop}) {
			t.Errorf("issuing has other keys, or is %v", fleet)
		}
		if listed, err := listDomains(tx, "acme", "", 10); err != nil || len(listed) != 1 {
			t.Errorf("acme's domains are %v, %v", listed, err)
		}
		page, err := eventlog.Read(tx, eventlog.Cursor{})
		must(t, err)
		var details []string
		for _, e := range page.Events {
			if e.Author == "alice" {
				details = append(details, e.GetDetail())
			}
		}
		if !slices.Equal(details, []string{"", "!", "!!", "!!!"}) {
			t.Errorf("the events come as %q", details)
		}
		useRules(t, tx)
		useWebhooks(t, tx)
		_, err = issuingdb.Authority(tx)
		return err
	}))
}

// useRules opens the secrets of the site and of the deployment's policy, which a store of format 1 lacks.
func useRules(t *testing.T, tx *store.Tx) {
	t.Helper()
	deployment, err := rulesdb.Deployment(tx)
	must(t, err)
	if guarded := deployment.GetRules() != nil; guarded != tx.Identity().GetGuarded() {
		t.Errorf("the deployment is %v, and the identity %v", deployment, tx.Identity())
	} else if !guarded {
		return
	}
	rules, err := rulesdb.Get(tx, "", deployment.GetRules().GetPlatformPolicy())
	must(t, err)
	passwords, err := tx.Keyring().RulesSecrets(rules)
	must(t, err)
	site, err := sitedb.Get(tx, "acme", "web")
	must(t, err)
	headers, err := tx.Keyring().SiteSecrets(site.Key(), site.Current())
	must(t, err)
	if passwords[passwordReference] != "digest" || headers[headerReference] != "open sesame" {
		t.Errorf("the secrets are %v and %v", passwords, headers)
	}
}

// useWebhooks opens the keys of those that there are.
func useWebhooks(t *testing.T, tx *store.Tx) {
	t.Helper()
	hooks, err := webhookdb.List(tx, "", "", 10)
	must(t, err)
	for _, hook := range hooks {
		if keys, err := tx.Keyring().WebhookKeys(hook.Record, time.UnixMilli(0)); string(bytes.Join(keys, []byte(" "))) != "new old" {
			t.Errorf("the webhook's keys are %q, %v", keys, err)
		}
	}
}

// durable returns the values that a backup must keep exactly.
func durable(t *testing.T, f *storetest.Fixture) map[string]string {
	t.Helper()
	values := f.Dump(t)
	maps.DeleteFunc(values, func(key, _ string) bool { return key == "identity" || strings.HasPrefix(key, "cluster/") })
	return values
}

// wantEveryKind checks that some values have each kind of record, and a secret in each that can have one.
func wantEveryKind(t *testing.T, values map[string]string, remedy string) {
	t.Helper()
	got := make(map[string]bool)
	for key, value := range values {
		pattern, _, secret, err := inspect(key, value)
		must(t, err)
		got[pattern] = got[pattern] || secret != nil
	}
	if diff := cmp.Diff(backedUpKinds(), got); diff != "" {
		t.Errorf("kinds of key, and whether each has a secret (-want +got):\n%s\n%s", diff, remedy)
	}
}

func TestEverythingHasEveryKind(t *testing.T) {
	f := everything(t)
	values := durable(t, f)
	wantEveryKind(t, values, "Backups and rotations are tested on the store of func everything: add the new kind to that.")
	useEverything(t, f.Store)
	if *newSample == "" {
		return
	}
	records := make(map[string]json.RawMessage)
	for key, value := range values {
		if _, record, _, _ := inspect(key, value); record != nil {
			records[key] = []byte(protojson.Format(record))
		} else {
			records[key] = nil
		}
	}
	text, err := json.MarshalIndent(records, "", "\t")
	must(t, err)
	for suffix, content := range map[string][]byte{".backup": backUp(t, f.Store), ".backup.json": append(text, '\n')} {
		file, err := os.OpenFile("testdata/"+*newSample+suffix, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		must(t, err)
		_, err = file.Write(content)
		must(t, err)
		must(t, file.Close())
	}
}

// Each sample is a backup as some release wrote it, and beside it what its records meant then.
func TestBackupsOfEveryReleaseAreStillRead(t *testing.T) {
	samples, err := filepath.Glob("testdata/*.backup")
	must(t, err)
	all := make(map[string]string)
	for _, sample := range samples {
		saved, err := os.ReadFile(sample)
		must(t, err)
		text, err := os.ReadFile(sample + ".json")
		must(t, err)
		var meant map[string]json.RawMessage
		must(t, json.Unmarshal(text, &meant))

		f := storetest.Empty(t, []byte(testKey))
		must(t, restoreTo(t.Context(), f.Store, saved, backup.RestoreOptions{}))
		values := durable(t, f)
		if diff := cmp.Diff(slices.Sorted(maps.Keys(meant)), slices.Sorted(maps.Keys(values))); diff != "" {
			t.Errorf("%s: keys (-want +got):\n%s", sample, diff)
		}
		for key, value := range values {
			_, got, _, err := inspect(key, value)
			must(t, err)
			if got == nil && bytes.Equal(meant[key], []byte("null")) {
				continue
			}
			want := got.ProtoReflect().New().Interface()
			must(t, protojson.Unmarshal(meant[key], want))
			if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
				t.Errorf("%s: %s (-want +got):\n%s", sample, key, diff)
			}
		}
		checkDerived(t, f)
		useEverything(t, f.Store)
		useEverything(t, rotated(t, f))
		maps.Copy(all, values)
	}
	wantEveryKind(t, all, "Add a sample: go test ./store -run EverythingHasEveryKind -new-sample NAME")
}

// backedUpKinds returns the pattern of each kind of key among a backup's entries, and whether it can have a secret.
func backedUpKinds() map[string]bool {
	kinds := make(map[string]bool)
	for kind := range schema.All() {
		if kind.BackedUp {
			_, context := kind.Secrets(kind.New())
			kinds[kind.Pattern] = context != ""
		}
	}
	return kinds
}

// inspect returns the pattern of a key, and the record and secret of its value, if it has them.
func inspect(key, value string) (pattern string, record proto.Message, secret *model.Sealed, err error) {
	kind := schema.KindOf(key)
	record, err = kind.Decode([]byte(value))
	if all, _ := kind.Secrets(record); len(all) > 0 {
		secret = all[0]
	}
	return kind.Pattern, record, secret, err
}
