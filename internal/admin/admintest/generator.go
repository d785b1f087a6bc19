package admintest

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
)

// maxNesting ends a message that can hold itself.
const maxNesting = 6

// A Generator makes requests for any method from its descriptor, so that a test covers
// methods and fields that are added after it. It draws on few values, so that many requests
// are valid and meet each other's resources. The same seed gives the same requests.
type Generator struct {
	Rand *rand.Rand
	// IDs has what may follow each collection in a name, such as "tenants" or "domains".
	// A value that is listed twice comes twice as often.
	IDs map[string][]string
	// Strings has the values of other fields, by how their names end: "site" is also for
	// destination_site. In a value, "*" after a collection stands for one of its IDs.
	// A field that has none is seldom set, and then to any of them.
	Strings map[string][]string
	// Samples take the place of random messages of their types, which would seldom be valid.
	Samples []proto.Message
}

// Request returns a request for m.
func (g *Generator) Request(m Method) proto.Message {
	req := m.NewRequest().ProtoReflect()
	g.fill(req, 0)
	_, path, _ := m.route()
	if match := pathVariable.FindStringSubmatch(path); match != nil {
		replica, field := fieldAt(req, match[1])
		replica.Set(field, protoreflect.ValueOfString(g.name(match[2])))
	}
	return req.Interface()
}

func pick[T any](g *Generator, from []T) (none T) {
	if len(from) == 0 {
		return none
	}
	return from[g.Rand.IntN(len(from))]
}

// name fills in a pattern such as "tenants/*/sites/{site}".
func (g *Generator) name(pattern string) string {
	parts := strings.Split(pattern, "/")
	for i := 1; i < len(parts); i += 2 {
		if parts[i] == "*" || strings.HasPrefix(parts[i], "{") {
			parts[i] = pick(g, g.IDs[parts[i-1]])
		}
	}
	return strings.Join(parts, "/")
}

func (g *Generator) fill(m protoreflect.Message, depth int) {
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if depth > maxNesting || g.Rand.Float64() >= g.chance(field, depth) {
			continue
		}
		switch {
		case field.IsMap():
			entries := m.Mutable(field).Map()
			entries.Set(protoreflect.ValueOfString("plan").MapKey(), g.value(field.MapValue(), depth))
		case field.IsList():
			for range 1 + g.Rand.IntN(2) {
				m.Mutable(field).List().Append(g.value(field, depth))
			}
		default:
			m.Set(field, g.value(field, depth))
		}
	}
}

// chance returns how likely a field is to be set.
func (g *Generator) chance(field protoreflect.FieldDescriptor, depth int) float64 {
	behaviors := proto.GetExtension(field.Options(), annotations.E_FieldBehavior).([]annotations.FieldBehavior)
	switch {
	case slices.Contains(behaviors, annotations.FieldBehavior_REQUIRED), slices.Contains(behaviors, annotations.FieldBehavior_IDENTIFIER):
		return 1
	case slices.Contains(behaviors, annotations.FieldBehavior_OUTPUT_ONLY):
		return 0.05
	case len(g.stringsFor(field)) > 0, field.Message() != nil && !field.IsMap() && (depth == 0 || len(g.samplesOf(field.Message())) > 0):
		return 0.6
	case field.Kind() == protoreflect.StringKind:
		return 0.05
	}
	return 0.2
}

func (g *Generator) stringsFor(field protoreflect.FieldDescriptor) (values []string) {
	for _, ending := range slices.Sorted(maps.Keys(g.Strings)) {
		if field.Kind() == protoreflect.StringKind && strings.HasSuffix("_"+field.TextName(), "_"+ending) {
			values = append(values, g.Strings[ending]...)
		}
	}
	return values
}

func (g *Generator) samplesOf(message protoreflect.MessageDescriptor) []proto.Message {
	return slices.DeleteFunc(slices.Clone(g.Samples), func(m proto.Message) bool { return proto.MessageName(m) != message.FullName() })
}

func (g *Generator) value(field protoreflect.FieldDescriptor, depth int) protoreflect.Value {
	switch field.Kind() {
	case protoreflect.MessageKind:
		return protoreflect.ValueOfMessage(g.message(field, depth).ProtoReflect())
	case protoreflect.StringKind:
		return protoreflect.ValueOfString(g.text(field))
	case protoreflect.BytesKind:
		return protoreflect.ValueOfBytes([]byte(g.text(field)))
	case protoreflect.BoolKind:
		return protoreflect.ValueOfBool(true)
	case protoreflect.EnumKind:
		values := field.Enum().Values()
		return protoreflect.ValueOfEnum(values.Get(g.Rand.IntN(values.Len())).Number())
	case protoreflect.Int32Kind:
		return protoreflect.ValueOfInt32(pick(g, []int32{-1, 1, 2, 308, 451}))
	case protoreflect.Int64Kind:
		return protoreflect.ValueOfInt64(pick(g, []int64{1, 2}))
	default:
		return field.Default()
	}
}

func (g *Generator) text(field protoreflect.FieldDescriptor) string {
	resource := proto.GetExtension(field.ContainingMessage().Options(), annotations.E_Resource).(*annotations.ResourceDescriptor)
	if resource != nil && field.Name() == "name" {
		return g.name(pick(g, resource.GetPattern()))
	}
	values := g.stringsFor(field)
	if len(values) == 0 {
		values = g.Strings[pick(g, slices.Sorted(maps.Keys(g.Strings)))]
	}
	return g.name(pick(g, values))
}

func (g *Generator) message(field protoreflect.FieldDescriptor, depth int) proto.Message {
	if sample := pick(g, g.samplesOf(field.Message())); sample != nil {
		return proto.Clone(sample)
	}
	switch m := newMessage(field.Message()).(type) {
	case *durationpb.Duration:
		m.Seconds = 60
		return m
	case *fieldmaskpb.FieldMask:
		m.Paths = []string{g.maskPath(field.ContainingMessage())}
		return m
	default:
		if field.Message().ParentFile().Package() != "google.protobuf" {
			g.fill(m.ProtoReflect(), depth+1)
		}
		return m
	}
}

// maskPath returns "*", or a field of the resource with which an update's request starts.
func (g *Generator) maskPath(request protoreflect.MessageDescriptor) string {
	resource := request.Fields().Get(0).Message()
	if resource == nil || g.Rand.IntN(4) == 0 {
		return "*"
	}
	return resource.Fields().Get(g.Rand.IntN(resource.Fields().Len())).TextName()
}
