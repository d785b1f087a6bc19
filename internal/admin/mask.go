package admin

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/shingle-proxy/shingle/internal/model"
)

// A mask is the fields that an update changes. It may hold some that cannot be
// written: they are copied like the rest, and nothing then reads them.
type mask []maskPath

type maskPath struct {
	fields []protoreflect.FieldDescriptor
	key    string // of one entry, if the last field is a map
	// implied is set if the path comes of "*" or of there being no mask.
	implied bool
}

// mask reads the paths of an update_mask, whose new values are in m.
func (c *call) mask(paths []string, m protoreflect.Message) mask {
	return c.maskAt("update_mask.paths", paths, m)
}

// maskAt is mask for paths that a request has in another field.
func (c *call) maskAt(list string, paths []string, m protoreflect.Message) mask {
	var result mask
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
			c.invalid(atIndex(list, i), "%s has no field %.64q that a mask can name; lists, and maps other than metadata, change as a whole",
				m.Descriptor().Name(), text)
		}
	}
	return result
}

func parseMaskPath(text string, message protoreflect.MessageDescriptor) (path maskPath, ok bool) {
	for message != nil {
		name, rest, more := strings.Cut(text, ".")
		field := fieldNamed(message, name)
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

// fieldNamed finds a field by its own name or the one in camel case.
func fieldNamed(message protoreflect.MessageDescriptor, name string) protoreflect.FieldDescriptor {
	if field := message.Fields().ByTextName(name); field != nil {
		return field
	}
	return message.Fields().ByJSONName(name)
}

// names reports whether the caller spelled out a top-level field.
func (m mask) names(field protoreflect.Name) bool {
	return slices.ContainsFunc(m, func(p maskPath) bool {
		return !p.implied && len(p.fields) == 1 && p.fields[0].Name() == field
	})
}

// has reports whether the mask takes in a top-level field, spelled out or not.
func (m mask) has(field protoreflect.Name) bool {
	return slices.ContainsFunc(m, func(p maskPath) bool { return p.fields[0].Name() == field })
}

// merge returns base with the masked fields of changes. It shares nothing with either.
func merge[M proto.Message](base, changes M, m mask) M {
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
