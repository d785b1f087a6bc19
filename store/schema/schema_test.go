package schema

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/shingle-proxy/shingle/internal/model"
)

// visitFields calls visit with the path to each message within m, however deep.
func visitFields(m protoreflect.MessageDescriptor, path []protoreflect.FieldDescriptor, visit func([]protoreflect.FieldDescriptor)) {
	for i := range m.Fields().Len() {
		if field := m.Fields().Get(i); field.Message() != nil && field.Message().ParentFile().Package() == "shingle.model" && !slices.Contains(path, field) {
			longer := append(slices.Clone(path), field)
			visit(longer)
			visitFields(field.Message(), longer, visit)
		}
	}
}

func sealedFields(m protoreflect.MessageDescriptor) (paths [][]protoreflect.FieldDescriptor) {
	visitFields(m, nil, func(path []protoreflect.FieldDescriptor) {
		if path[len(path)-1].Message().Name() == "Sealed" {
			paths = append(paths, path)
		}
	})
	return paths
}

func TestRotationReachesEverySealedField(t *testing.T) {
	for _, kind := range kinds {
		if _, isIdentity := kind.record.(*model.Identity); kind.record == nil || isIdentity { // its check is written anew
			continue
		}
		for _, path := range sealedFields(kind.record.ProtoReflect().Descriptor()) {
			name, record := path[len(path)-1].FullName(), kind.record.ProtoReflect().New()
			at := record
			for _, field := range path {
				if field.IsList() || field.IsMap() {
					t.Fatalf("%s is in a list or map, and a kind declares one secret in a record", name)
				}
				at = at.Mutable(field).Message()
			}
			if sealed, _ := kind.Secrets(record.Interface()); len(sealed) != 1 || sealed[0] != at.Interface() {
				t.Errorf("the declaration does not find %s in the records at %s", name, kind.Pattern)
			}
		}
	}
}

func TestEveryRecordHasAKind(t *testing.T) {
	known := map[protoreflect.Name]bool{ // none of these is a value in etcd
		"Verdict": true, "KeyCheck": true, "Secrets": true, "BackupFrame": true, "BackupHeader": true, "BackupEntry": true, "BackupTrailer": true,
		"Health": true, "Inventory": true, "Tally": true,
		"CopyHealth": true, "Mark": true, "Gaps": true, "ResolverFailure": true, "SetupGrant": true,
	}
	for _, kind := range kinds {
		if kind.record != nil {
			m := kind.record.ProtoReflect().Descriptor()
			known[m.Name()] = true
			visitFields(m, nil, func(path []protoreflect.FieldDescriptor) { known[path[len(path)-1].Message().Name()] = true })
		}
	}
	protoregistry.GlobalFiles.RangeFilesByPackage("shingle.model", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Messages().Len() {
			if name := file.Messages().Get(i).Name(); !known[name] {
				t.Errorf("model.%s is in no declared record", name)
			}
		}
		return true
	})
}

func TestKeysAreSpelledAsReleasesStoredThem(t *testing.T) {
	p := func(id string) string { return fmt.Sprintf("%03x", model.PartitionOf(id)) }
	const owner = "00000000000000ab"
	for _, c := range []struct {
		kind *Kind
		ids  []string
		want string
	}{
		{Sites, []string{"acme/web"}, "serving/" + p("acme") + "/site/acme/web"},
		{Claims, []string{"a.test"}, "claim/" + p("a.test") + "/a.test/"},
		{DomainIndex, []string{"acme"}, "index/" + p("acme") + "/acme/"},
		{DomainIndex, []string{"acme", "a.test"}, "index/" + p("acme") + "/acme/" + p("a.test") + "/a.test"},
		{Usages, []string{"site"}, "usage/site/"},
		{Tokens, []string{owner + "0000000000000001"}, "token/" + p(owner) + "/" + owner + "0000000000000001"},
		{Allowances, []string{"orders/1"}, "allowance/" + p("orders/1") + "/orders/1"},
		{Sweeps, []string{Number(int64(255))}, "sweep/00000000000000ff/"},
		{EventHead, nil, "events/head"},
	} {
		if got := c.kind.Key(c.ids...); got != c.want || KindOf(got) != c.kind {
			t.Errorf("%s with %q is %q, of kind %q; want %q", c.kind.Pattern, c.ids, got, KindOf(got).Pattern, c.want)
		}
	}
	if k := KindOf("of/a/later/release"); k.Pattern != "" || !k.BackedUp {
		t.Errorf("an unknown key is of kind %+v", k)
	}
}
