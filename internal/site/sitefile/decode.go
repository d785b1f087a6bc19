package sitefile

import (
	"encoding/json"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

// gates are the fields that keep visitors out only while they are not empty.
var gates = []protoreflect.FullName{
	"shingle.v1.Policy.allow_ips", "shingle.v1.Policy.allow_countries", "shingle.v1.Policy.passwords", "shingle.v1.Policy.forward_auth",
}

// decodeMessage sets the fields of m that e gives a value.
func (e element) decodeMessage(m protoreflect.Message) error {
	desc := m.Descriptor()
	if desc.ParentFile().Package() == "google.protobuf" {
		return e.decodeWellKnown(m)
	}
	entries, err := e.entriesBy(func(key string) string {
		if fd := field(desc, key); fd != nil {
			return string(fd.Name())
		}
		return key
	})
	if err != nil {
		return err
	}
	for _, en := range entries {
		fd := field(desc, en.key.Value)
		if fd == nil {
			return element{en.key, e.path}.errorf("unknown field %.40q; %s", en.key.Value, suggest(desc, en.key.Value))
		}
		// A template whose list came out empty would otherwise let everyone in.
		if slices.Contains(gates, fd.FullName()) && len(en.node.Content) == 0 && (en.isNull() || en.node.Kind != yaml.ScalarNode) {
			return element{en.key, en.path}.errorf("is empty, which would let every visitor in; fill it in, or remove it")
		}
		// A null leaves a field unset, but "weight:" alone is more likely a slip than a zero.
		if en.isNull() && (en.node.Value != "" || fd.Message() != nil || fd.IsList()) {
			continue
		}
		if oneof := fd.ContainingOneof(); oneof != nil && m.WhichOneof(oneof) != nil {
			return en.errorf("cannot be given with %q; keep one", m.WhichOneof(oneof).Name())
		}
		if err := en.decodeField(m, fd); err != nil {
			return err
		}
	}
	return nil
}

// field returns the field with a name in snake_case or camelCase, or nil.
func field(desc protoreflect.MessageDescriptor, name string) protoreflect.FieldDescriptor {
	if fd := desc.Fields().ByName(protoreflect.Name(name)); fd != nil {
		return fd
	}
	return desc.Fields().ByJSONName(name)
}

func (e element) decodeField(m protoreflect.Message, fd protoreflect.FieldDescriptor) error {
	switch {
	case fd.IsMap():
		return e.decodeMap(m.Mutable(fd).Map(), fd)
	case fd.IsList():
		return e.decodeList(m.Mutable(fd).List(), fd)
	}
	v, err := e.value(fd, m.NewField(fd))
	if err != nil {
		return err
	}
	m.Set(fd, v)
	return nil
}

func (e element) decodeMap(m protoreflect.Map, fd protoreflect.FieldDescriptor) error {
	entries, err := e.entries()
	if err != nil {
		return err
	}
	for _, en := range entries {
		key, err := element{en.key, en.path}.scalar(fd.MapKey())
		if err != nil {
			return err
		}
		v, err := en.value(fd.MapValue(), m.NewValue())
		if err != nil {
			return err
		}
		m.Set(key.MapKey(), v)
	}
	return nil
}

func (e element) decodeList(list protoreflect.List, fd protoreflect.FieldDescriptor) error {
	items, err := e.items()
	if err != nil {
		return err
	}
	for _, item := range items {
		v, err := item.value(fd, list.NewElement())
		if err != nil {
			return err
		}
		list.Append(v)
	}
	return nil
}

// value returns e as one value of fd's type. If that is a message, it is blank,
// filled in.
func (e element) value(fd protoreflect.FieldDescriptor, blank protoreflect.Value) (protoreflect.Value, error) {
	switch {
	case fd.Message() != nil:
		return blank, e.decodeMessage(blank.Message())
	case fd.Kind() == protoreflect.StringKind && e.isNull():
		return blank, e.errorf(`has no value; put text in quotes if it is empty, is "null" or starts with "#"`)
	}
	return e.scalar(fd)
}

// decodeWellKnown reads a type that JSON spells in a way of its own, such as a
// Duration or a Struct.
func (e element) decodeWellKnown(m protoreflect.Message) error {
	desc := m.Descriptor()
	if desc.ParentFile().Path() == "google/protobuf/wrappers.proto" {
		return e.decodeField(m, desc.Fields().ByName("value"))
	}
	if into, isDuration := m.Interface().(*durationpb.Duration); isDuration {
		d, ok := timeutil.ParseDuration(strings.TrimSpace(e.node.Value))
		if !ok {
			return e.expected(`a time with its unit, such as 250ms, 30s, 5m, 1h or 365d,`)
		}
		proto.Merge(into, durationpb.New(d))
		return nil
	}
	if desc.Name() == "Struct" && e.node.Kind != yaml.MappingNode {
		return e.expected(aMapping)
	}
	text, err := asJSON(e.node)
	if err == nil {
		err = protojson.Unmarshal(text, m.Interface())
	}
	if err != nil {
		return e.errorf("not a valid %s: %v", desc.Name(), err)
	}
	return nil
}

// asJSON converts a node whose shape no descriptor tells.
func asJSON(n *yaml.Node) ([]byte, error) {
	var v any
	if err := n.Decode(&v); err != nil {
		return nil, err
	}
	return json.Marshal(v)
}
