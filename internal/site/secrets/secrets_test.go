package secrets

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

func withSecrets() *shinglev1.SiteConfig {
	return &shinglev1.SiteConfig{
		Origins: map[string]*shinglev1.Origin{"app": {
			Url: "https://app.test", SecretHeader: &shinglev1.SecretHeader{Name: "x-edge", Value: "hush-1"}, Tls: &shinglev1.OriginTls{ClientKeyPem: "hush-2"},
		}},
		Policy: &shinglev1.Policy{Passwords: map[string]string{"ann": "hush-3"}},
		Routes: []*shinglev1.Route{{}, {Policy: &shinglev1.Policy{Passwords: map[string]string{"bob": "hush-4"}}}},
	}
}

// redacted counts the places in a message for fields that the API marks as secret.
func redacted(m protoreflect.MessageDescriptor) (n int) {
	for i := range m.Fields().Len() {
		switch f := m.Fields().Get(i); {
		case f.Options().(*descriptorpb.FieldOptions).GetDebugRedact():
			n++
		case f.Message() != nil && f.Message().ParentFile().Package() == m.ParentFile().Package():
			n += redacted(f.Message())
		}
	}
	return n
}

func TestEverySecretIsHiddenAndComesBack(t *testing.T) {
	c := withSecrets()
	hidden := Hide(c, nil)
	encoded, _ := proto.Marshal(c)
	if want := redacted(c.ProtoReflect().Descriptor()); len(hidden) != want || strings.Contains(string(encoded), "hush") {
		t.Fatalf("%d of %d are hidden: %q", len(hidden), want, encoded)
	}
	if again := withSecrets(); !maps.Equal(Hide(again, hidden), hidden) || !proto.Equal(again, c) {
		t.Error("the same secrets get other references")
	}
	if unknown := Reveal(c, hidden); unknown != nil || !proto.Equal(c, withSecrets()) {
		t.Errorf("%v are unknown", unknown)
	}
}

func TestEqualSecretsAreHiddenAlikeTheSecondTime(t *testing.T) {
	policy := func() *shinglev1.Policy {
		return &shinglev1.Policy{Passwords: map[string]string{"ann": "hush", "bob": "hush"}}
	}
	first, second := policy(), policy()
	Hide(second, Hide(first, nil))
	if !proto.Equal(first, second) {
		t.Errorf("%v has become %v", first, second)
	}
}

func TestAReferenceCannotCarryItsSecretElsewhere(t *testing.T) {
	stored := withSecrets()
	hidden := Hide(stored, nil)
	header := []string{`origins["app"].secret_header.value`}

	c := proto.CloneOf(stored)
	c.Origins["app"].SecretHeader.Value = c.GetPolicy().GetPasswords()["ann"]
	if unknown := Reveal(c, hidden); !slices.Equal(unknown, header) {
		t.Errorf("with a password as a header, %v are unknown", unknown)
	}
	c = proto.CloneOf(stored)
	c.Origins["app"].Url = "HTTPS://app.test:443/base"
	if got := Diverted(c, stored); got != nil {
		t.Errorf("with the same server, %v are diverted", got)
	}
	c.Origins["app"].BackupUrls = []string{"https://mine.test"}
	if got := Diverted(c, stored); !slices.Equal(got, header) {
		t.Errorf("with another server, %v are diverted", got)
	}
}
