// Package conceal takes out of a reply whatever can be a secret, for a caller who may see none.
//
// What Shingle knows for a secret is sealed, and no read returns it. But people also put
// credentials where it does not expect them, and whoever may write a resource reads those back.
package conceal

import (
	"regexp"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/structpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// Hidden stands in for a value.
const Hidden = "(hidden)"

// Secrets returns a copy of m without them. It goes by the types of messages, so it holds
// wherever a reply has one.
func Secrets[M proto.Message](m M) M {
	m = proto.CloneOf(m)
	walk(m.ProtoReflect())
	return m
}

func walk(m protoreflect.Message) {
	if !m.IsValid() {
		return
	}
	hideIn(m.Interface())
	m.Range(func(field protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case field.Options().(*descriptorpb.FieldOptions).GetDebugRedact():
			hideField(m, field)
		case field.IsMap() && field.MapValue().Message() != nil:
			v.Map().Range(func(_ protoreflect.MapKey, entry protoreflect.Value) bool { walk(entry.Message()); return true })
		case field.IsMap(), field.Message() == nil:
		case field.IsList():
			for i := range v.List().Len() {
				walk(v.List().Get(i).Message())
			}
		default:
			walk(v.Message())
		}
		return true
	})
}

// hideIn hides those of m's own fields that are not marked as secret, and yet can be.
func hideIn(m proto.Message) {
	switch m := m.(type) {
	case *shinglev1.SiteConfig:
		hideHeaders(m.GetRequestHeaders())
		hideRaw(m.GetEnvoy())
	case *shinglev1.Route:
		hideHeaders(m.GetRequestHeaders())
		hideRaw(m.GetEnvoy())
	case *shinglev1.ForwardAuth:
		m.Url = hideTarget(m.GetUrl())
	case *shinglev1.Webhook:
		m.Url = hideTarget(m.GetUrl())
	}
}

// hideField hides a field that is marked as secret. A map keeps its keys, which are user names.
func hideField(m protoreflect.Message, field protoreflect.FieldDescriptor) {
	switch hidden := protoreflect.ValueOfString(Hidden); {
	case field.IsMap() && field.MapValue().Kind() == protoreflect.StringKind:
		entries := m.Mutable(field).Map()
		entries.Range(func(key protoreflect.MapKey, _ protoreflect.Value) bool { entries.Set(key, hidden); return true })
	case field.Kind() == protoreflect.StringKind && !field.IsList():
		m.Set(field, hidden)
	default:
		m.Clear(field)
	}
}

// hideHeaders is for those that go to an origin, which is how many origins are given an API key.
func hideHeaders(changes *shinglev1.HeaderChanges) {
	for _, headers := range []map[string]string{changes.GetSet(), changes.GetAdd()} {
		for name := range headers {
			headers[name] = Hidden
		}
	}
}

// hideRaw keeps only the names of raw Envoy fields. Beneath them even a key can be a secret.
func hideRaw(raw *structpb.Struct) {
	for name := range raw.GetFields() {
		raw.Fields[name] = structpb.NewStringValue(Hidden)
	}
}

// server matches a URL up to its path or query. The API accepts none with a user name or password.
var server = regexp.MustCompile(`^[^/]*//[^/?]*/?`)

// hideTarget hides a URL's path and query. Many receivers, as Slack's does, take those for the password.
func hideTarget(url string) string {
	if shown := server.FindString(url); shown != url {
		return shown + Hidden
	}
	return url
}
