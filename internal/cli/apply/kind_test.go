package apply

import (
	"cmp"
	"slices"
	"testing"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// An export writes every field, so one that has no key would make a file that cannot be read.
func TestEveryWritableFieldHasAKey(t *testing.T) {
	for k, m := range map[kind]proto.Message{
		tenantKind: new(shinglev1.Tenant), siteKind: new(shinglev1.Site), domainKind: new(shinglev1.Domain), webhookKind: new(shinglev1.Webhook),
	} {
		fields := m.ProtoReflect().Descriptor().Fields()
		for i := range fields.Len() {
			field := fields.Get(i)
			behaviors := proto.GetExtension(field.Options(), annotations.E_FieldBehavior).([]annotations.FieldBehavior)
			oneWay := slices.Contains(behaviors, annotations.FieldBehavior_OUTPUT_ONLY) || slices.Contains(behaviors, annotations.FieldBehavior_INPUT_ONLY)
			if key := cmp.Or(fileKeys[field.TextName()], field.TextName()); !oneWay && key != "etag" && !slices.Contains(keys[k], key) {
				t.Errorf("a %s has no key %q; add it to keys, and to widen in package admin", k, key)
			}
		}
	}
}
