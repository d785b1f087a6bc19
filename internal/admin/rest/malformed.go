package rest

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/grpc-ecosystem/grpc-gateway/v2/utilities"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/fieldmask"
	"github.com/shingle-proxy/shingle/internal/admin/shape"
)

// To find a field at fault, a body is decoded again for each level above that field. So that
// is done only for one of a size that a person might have written.
const maxBlamedBytes, maxBlamedValues = 32 << 10, 1 << 10

// locate finds the field at fault in a request that the gateway could not parse,
// whose own error has only a line and column. Any other error it returns as it is,
// and so too if no one field is to blame.
func (l *Conn) locate(ctx context.Context, r *http.Request, err error) error {
	name, _ := runtime.RPCMethod(ctx)
	method, known := l.methods[name]
	if !known || len(status.Convert(err).Details()) > 0 {
		return err
	}
	body := bodyOf(r)
	v := new(apierr.Violations)
	checkQuery(v, method.request, r.URL.Query())
	_, tooMany := shape.JSON(body, maxBlamedValues)
	switch field := fieldmask.FieldNamed(method.request, method.body); {
	case tooMany != nil, len(body) > maxBlamedBytes:
	case field != nil:
		blameObject(v, method.body, field.Message(), body)
	case method.body == "*":
		blameObject(v, "", method.request, body)
	}
	if located := v.Err(apierr.Malformed); located != nil {
		return located
	}
	return err
}

// checkQuery takes a query whose names are all fields of request.
func checkQuery(v *apierr.Violations, request protoreflect.MessageDescriptor, query url.Values) {
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch field := fieldmask.FieldNamed(request, name); {
		case len(query[name]) > 1:
			v.Invalid(field.TextName(), "is in the query %d times; give it once", len(query[name]))
		case runtime.PopulateQueryParameters(dynamicpb.NewMessage(request), url.Values{name: query[name]}, new(utilities.DoubleArray)) != nil:
			v.Invalid(field.TextName(), "must be %s", expected(field))
		}
	}
}

// blameObject notes the first member of a JSON object that message cannot hold, and
// reports whether there is one. It looks no further.
func blameObject(v *apierr.Violations, path string, message protoreflect.MessageDescriptor, text []byte) bool {
	var members map[string]json.RawMessage
	if json.Unmarshal(text, &members) != nil {
		return false
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		field := fieldmask.FieldNamed(message, name)
		if field == nil {
			v.Invalid(apierr.Join(path, fmt.Sprintf("%.64s", name)), "is not a field of %s", message.Name())
			return true
		}
		if !holds(field, "%s", members[name]) {
			blameField(v, apierr.Join(path, field.TextName()), field, members[name])
			return true
		}
	}
	return false
}

// blameField notes why field cannot hold text.
func blameField(v *apierr.Violations, path string, field protoreflect.FieldDescriptor, text []byte) {
	switch {
	case field.IsList():
		var items []json.RawMessage
		_ = json.Unmarshal(text, &items) // anything but an array has no items
		for i, item := range items {
			if !holds(field, "[%s]", item) {
				blameValue(v, apierr.AtIndex(path, i), field, item)
				return
			}
		}
		v.Invalid(path, "must be an array")
	case field.IsMap():
		var entries map[string]json.RawMessage
		_ = json.Unmarshal(text, &entries) // anything but an object has no entries
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			if !holds(field, `{"": %s}`, entries[key]) {
				blameValue(v, apierr.AtKey(path, key), field.MapValue(), entries[key])
				return
			}
		}
		v.Invalid(path, "must be %s", anObject)
	default:
		blameValue(v, path, field, text)
	}
}

// blameValue is blameField for a single value, which may be one of a list or map.
func blameValue(v *apierr.Violations, path string, field protoreflect.FieldDescriptor, text []byte) {
	if want := expected(field); want != anObject || !blameObject(v, path, field.Message(), text) {
		v.Invalid(path, "must be %s", want)
	}
}

// holds reports whether field can take the JSON that format makes of text.
func holds(field protoreflect.FieldDescriptor, format string, text []byte) bool {
	object := fmt.Appendf(nil, "{%q: "+format+"}", field.TextName(), text)
	return protojson.Unmarshal(object, dynamicpb.NewMessage(field.ContainingMessage())) == nil
}

const anObject = "an object, with each key once"

// wellKnown describes the messages that JSON writes as strings.
var wellKnown = map[protoreflect.FullName]string{
	"google.protobuf.Duration":  `a number of seconds in quotes, such as "86400s" for a day`,
	"google.protobuf.Timestamp": `a time in RFC 3339 form, such as "2030-01-31T00:00:00Z"`,
	"google.protobuf.FieldMask": "paths of fields, with commas between them",
}

// expected describes one value of field.
func expected(field protoreflect.FieldDescriptor) string {
	switch field.Kind() {
	case protoreflect.MessageKind:
		if text, ok := wellKnown[field.Message().FullName()]; ok {
			return text
		}
		return anObject
	case protoreflect.EnumKind:
		var names []string
		for i, values := 1, field.Enum().Values(); i < values.Len(); i++ { // the first is "unspecified"
			names = append(names, string(values.Get(i).Name()))
		}
		return "one of " + strings.Join(names, ", ")
	case protoreflect.BoolKind:
		return "true or false"
	case protoreflect.StringKind:
		return "a string, in quotes and in UTF-8"
	case protoreflect.Int32Kind:
		return "a whole number that fits in 32 bits"
	case protoreflect.Int64Kind:
		return "a whole number"
	default:
		return "of the type " + field.Kind().String()
	}
}
