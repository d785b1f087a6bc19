package store

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/shingle-proxy/shingle/internal/model"
)

// BackedUpKinds returns the pattern of each kind of key among a backup's entries, and whether it can have a secret.
func BackedUpKinds() map[string]bool {
	kinds := make(map[string]bool)
	for _, kind := range keyKinds {
		if !kind.transient && kind.pattern != layout("").identity() {
			kinds[kind.pattern] = kind.record != nil && len(sealedFields(kind.record.ProtoReflect().Descriptor())) > 0
		}
	}
	return kinds
}

// Inspect returns the pattern of a key, and the record and secret of its value, if it has them.
func Inspect(key, value string) (pattern string, record proto.Message, secret *model.Sealed, err error) {
	record, err = kindOf(key).decode([]byte(value))
	secret, _ = secretOf(record)
	return kindOf(key).pattern, record, secret, err
}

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
	for _, kind := range keyKinds {
		if _, isIdentity := kind.record.(*model.Identity); kind.record == nil || isIdentity { // its check is written anew
			continue
		}
		for _, path := range sealedFields(kind.record.ProtoReflect().Descriptor()) {
			name, record := path[len(path)-1].FullName(), kind.record.ProtoReflect().New()
			at := record
			for _, field := range path {
				if field.IsList() || field.IsMap() {
					t.Fatalf("%s is in a list or map, and secretOf knows of one secret in a record", name)
				}
				at = at.Mutable(field).Message()
			}
			if sealed, _ := secretOf(record.Interface()); sealed != at.Interface() {
				t.Errorf("secretOf does not find %s in the records at %s", name, kind.pattern)
			}
			if !slices.ContainsFunc(secretClasses, func(class string) bool { return strings.HasPrefix(kind.pattern, class) }) {
				t.Errorf("the records at %s have %s, and are not in secretClasses", kind.pattern, name)
			}
		}
	}
}

func TestEveryRecordHasAKind(t *testing.T) {
	known := map[protoreflect.Name]bool{ // none of these is a value in etcd
		"Verdict": true, "KeyCheck": true, "BackupFrame": true, "BackupHeader": true, "BackupEntry": true, "BackupTrailer": true,
		"Vitals": true, "Census": true, "Tally": true,
		"CopyHealth": true, "Mark": true, "Gaps": true, "ResolverFailure": true,
	}
	for _, kind := range keyKinds {
		if kind.record != nil {
			m := kind.record.ProtoReflect().Descriptor()
			known[m.Name()] = true
			visitFields(m, nil, func(path []protoreflect.FieldDescriptor) { known[path[len(path)-1].Message().Name()] = true })
		}
	}
	protoregistry.GlobalFiles.RangeFilesByPackage("shingle.model", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Messages().Len() {
			if name := file.Messages().Get(i).Name(); !known[name] {
				t.Errorf("model.%s is in no record of keyKinds", name)
			}
		}
		return true
	})
}

// Keys that have no record would pass the test above.
func TestEveryClassOfKeyHasAKind(t *testing.T) {
	files, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	spelling, found := regexp.MustCompile(`(string\(l\)|l\.issuing\(\)|l\.cluster\(\)) ?\+ ?"([^"]+)"`), 0
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range spelling.FindAllStringSubmatch(string(source), -1) {
			class := map[string]string{"l.issuing()": "issuing/", "l.cluster()": "cluster/"}[match[1]] + match[2]
			if found++; !slices.ContainsFunc(keyKinds, func(kind keyKind) bool { return strings.HasPrefix(kind.pattern, class) }) {
				t.Errorf("%s spells keys that start with %q, and keyKinds has none", file, class)
			}
		}
	}
	if found < len(keyKinds)*2/3 {
		t.Errorf("found only %d classes: keys are no longer spelt as this test expects", found)
	}
}
