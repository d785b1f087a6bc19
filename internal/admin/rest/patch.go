package rest

import (
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/fieldmask"
)

// implyMask gives an update that has no mask one of the fields in its body. The gateway could
// do that, but would spell out a path for each leaf of a site's raw Envoy fields, which takes
// the square of their size.
func (r route) implyMask(query url.Values, body []byte) {
	resource := fieldmask.FieldNamed(r.request, r.body)
	if resource == nil || fieldmask.FieldNamed(r.request, "update_mask") == nil || query.Has("update_mask") || query.Has("updateMask") {
		return
	}
	if paths := pathsIn("", resource.Message(), body); len(paths) > 0 {
		query.Set("update_mask", strings.Join(paths, ","))
	}
}

// pathsIn returns the paths of the fields that an object sets, which has been decoded as message.
// Lists, maps and protobuf's own types change as a whole.
func pathsIn(parent string, message protoreflect.MessageDescriptor, object []byte) (paths []string) {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(object, &members) // null, and an empty body, have no members
	for _, name := range slices.Sorted(maps.Keys(members)) {
		field := fieldmask.FieldNamed(message, name)
		// Many clients write null for a field that they never set, and that must not cost a
		// domain its certificate.
		if field == nil || field.Name() == "certificate_upload" && string(members[name]) == "null" {
			continue
		}
		path := apierr.Join(parent, field.TextName())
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
