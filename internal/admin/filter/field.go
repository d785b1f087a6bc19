package filter

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// A field is a Field, found in its message.
type field struct {
	Field
	parents []protoreflect.FieldDescriptor
	leaf    protoreflect.FieldDescriptor
	key     string // of one entry, if leaf is a map
}

type schema []field

func newSchema(message protoreflect.MessageDescriptor, fields []Field) schema {
	s := make(schema, len(fields))
	for i, f := range fields {
		var chain []protoreflect.FieldDescriptor
		parent := message
		for name := range strings.SplitSeq(f.Path, ".") {
			step := parent.Fields().ByName(protoreflect.Name(name))
			chain, parent = append(chain, step), step.Message()
		}
		s[i] = field{Field: f, parents: chain[:len(chain)-1], leaf: chain[len(chain)-1]}
	}
	return s
}

func (s schema) find(path string) (field, error) {
	for _, f := range s {
		key, beneath := strings.CutPrefix(path, f.Path+".")
		switch {
		case path == f.Path:
			return f, nil
		case beneath && f.leaf.IsMap():
			f.key = key
			return f, nil
		}
	}
	return field{}, fmt.Errorf("has no field %.64q; %s", path, s.usage())
}

func (s schema) usage() string {
	paths := make([]string, len(s))
	for i, f := range s {
		paths[i] = f.Path
		if f.leaf.IsMap() {
			paths[i] += ".KEY"
		}
	}
	return `write FIELD = "VALUE", where the fields are ` + strings.Join(paths, ", ")
}

// parent returns the message that holds the leaf, which is empty and not valid if
// it is unset.
func (f field) parent(m protoreflect.Message) protoreflect.Message {
	for _, step := range f.parents {
		m = m.Get(step).Message()
	}
	return m
}

func (f field) isInteger() bool {
	return f.leaf.Kind() == protoreflect.Int32Kind || f.leaf.Kind() == protoreflect.Int64Kind
}

func (f field) present(m protoreflect.Message) bool {
	m = f.parent(m)
	if f.key != "" {
		return m.Get(f.leaf).Map().Has(mapKey(f.key))
	}
	return m.Has(f.leaf)
}

// value reports false if there is nothing to compare. Like any string that is
// unset, a missing entry of a map is empty.
func (f field) value(m protoreflect.Message) (protoreflect.Value, bool) {
	m = f.parent(m)
	value := m.Get(f.leaf)
	if f.key != "" {
		value = value.Map().Get(mapKey(f.key))
		if !value.IsValid() {
			value = protoreflect.ValueOfString("")
		}
	}
	return value, m.IsValid() && (!f.leaf.HasPresence() || m.Has(f.leaf))
}

func mapKey(key string) protoreflect.MapKey { return protoreflect.ValueOfString(key).MapKey() }
