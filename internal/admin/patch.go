package admin

import (
	"encoding/json"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
)

// implyMask gives an update that has no mask one of the fields in its body. The gateway could
// do that, but would spell out a path for each leaf of a site's raw Envoy fields, which takes
// the square of their size.
func (r route) implyMask(req proto.Message, body []byte) {
	m, mask := req.ProtoReflect(), fieldNamed(r.request, "update_mask")
	resource := fieldNamed(r.request, r.body)
	if mask != nil && resource != nil && !m.Has(mask) {
		implied := &fieldmaskpb.FieldMask{Paths: pathsIn("", resource.Message(), body)}
		m.Set(mask, protoreflect.ValueOfMessage(implied.ProtoReflect()))
	}
}

// pathsIn returns the paths of the fields that an object sets, which has been decoded as message.
// Lists, maps and protobuf's own types change as a whole.
func pathsIn(parent string, message protoreflect.MessageDescriptor, object []byte) (paths []string) {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(object, &members) // null, and an empty body, have no members
	for _, name := range slices.Sorted(maps.Keys(members)) {
		field := fieldNamed(message, name)
		if field == nil {
			continue
		}
		path := join(parent, field.TextName())
		var inner []string
		if m := field.Message(); m != nil && field.Cardinality() != protoreflect.Repeated && m.ParentFile().Package() != "google.protobuf" {
			inner = pathsIn(path, m, members[name])
		}
		if len(inner) == 0 {
			inner = []string{path}
		}
		paths = append(paths, inner...)
	}
	return paths
}
