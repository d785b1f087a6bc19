package render

import (
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// valid returns the raw fields of a site that has been validated.
func valid[M proto.Message](raw M, err error) M {
	if err != nil {
		panic(fmt.Sprintf("render: the envoy field of a stored site %v", err))
	}
	return raw
}

// overlaid returns a copy of m with the fields of raw merged into it.
func overlaid[M proto.Message](m, raw M) M {
	m = proto.CloneOf(m)
	clearValues(m.ProtoReflect(), raw.ProtoReflect())
	proto.Merge(m, raw)
	return m
}

// clearValues clears the messages of m that JSON writes as one value and raw has too.
// Merged field by field, "0s" would change nothing and "0.5s" would add to "300s".
func clearValues(m, raw protoreflect.Message) {
	raw.Range(func(fd protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case fd.Message() == nil, fd.IsList(), fd.IsMap(), !m.Has(fd):
		case fd.Message().ParentFile().Package() == "google.protobuf":
			m.Clear(fd)
		default:
			clearValues(m.Mutable(fd).Message(), v.Message())
		}
		return true
	})
}
