// Package fieldmask applies the masks of updates. Unlike the usual libraries, it follows a
// path into the map of metadata.
package fieldmask

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/shingle-proxy/shingle/internal/model"
)

// A Mask is the fields that an update changes. It may hold some that cannot be
// written: they are copied like the rest, and nothing then reads them.
type Mask []maskPath

type maskPath struct {
	fields []protoreflect.FieldDescriptor
	key    string // of one entry, if the last field is a map
	// implied is set if the path comes of "*" or of there being no mask.
	implied bool
}

// Parse returns the mask of some paths into m, and the indexes of those that name no field.
// With no paths, it has the fields that m sets.
func Parse(paths []string, m protoreflect.Message) (result Mask, bad []int) {
	all, fields := slices.Contains(paths, "*"), m.Descriptor().Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); all || len(paths) == 0 && m.Has(field) {
			result = append(result, maskPath{fields: []protoreflect.FieldDescriptor{field}, implied: true})
		}
	}
	for i, text := range paths {
		if path, ok := parseMaskPath(text, m.Descriptor()); ok {
			result = append(result, path)
		} else if text != "*" {
			bad = append(bad, i)
		}
	}
	return result, bad
}

func parseMaskPath(text string, message protoreflect.MessageDescriptor) (path maskPath, ok bool) {
	for message != nil {
		name, rest, more := strings.Cut(text, ".")
		field := FieldNamed(message, name)
		path.fields = append(path.fields, field)
		switch {
		case field == nil || !more:
			return path, field != nil
		case field.IsMap() && field.Name() == "metadata":
			path.key = strings.Trim(rest, "`")
			return path, model.ValidMetadataKey(path.key)
		case field.IsMap(), field.IsList():
			return path, false
		case field.Message() != nil && field.Message().FullName() == "google.protobuf.Struct":
			return path, true // changes as a whole, though the gateway names each key in it
		}
		text, message = rest, field.Message()
	}
	return path, false
}

// FieldNamed finds a field by its own name or the one in camel case.
func FieldNamed(message protoreflect.MessageDescriptor, name string) protoreflect.FieldDescriptor {
	if field := message.Fields().ByTextName(name); field != nil {
		return field
	}
	return message.Fields().ByJSONName(name)
}

// Names reports whether the caller spelled out a top-level field.
func (m Mask) Names(field protoreflect.Name) bool {
	return slices.ContainsFunc(m, func(p maskPath) bool {
		return !p.implied && len(p.fields) == 1 && p.fields[0].Name() == field
	})
}

// Has reports whether the mask takes in a top-level field, spelled out or not.
func (m Mask) Has(field protoreflect.Name) bool {
	return slices.ContainsFunc(m, func(p maskPath) bool { return p.fields[0].Name() == field })
}

// Merge returns base with the masked fields of changes. It shares nothing with either.
func Merge[M proto.Message](base, changes M, m Mask) M {
	base, changes = proto.CloneOf(base), proto.CloneOf(changes)
	for _, path := range m {
		path.copy(base.ProtoReflect(), changes.ProtoReflect())
	}
	return base
}

func (p maskPath) copy(to, from protoreflect.Message) {
	switch field := p.fields[0]; {
	case !to.Has(field) && !from.Has(field):
	case len(p.fields) > 1:
		p.fields = p.fields[1:]
		p.copy(to.Mutable(field).Message(), from.Get(field).Message())
	case p.key != "":
		key := protoreflect.ValueOfString(p.key).MapKey()
		if value := from.Get(field).Map().Get(key); value.IsValid() {
			to.Mutable(field).Map().Set(key, value)
		} else {
			to.Mutable(field).Map().Clear(key)
		}
	case from.Has(field):
		to.Set(field, from.Get(field))
	default:
		to.Clear(field)
	}
}
