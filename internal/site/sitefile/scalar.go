package sitefile

import (
	"encoding/base64"
	"math"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// scalar reads e's text as fd's type, whatever type YAML would have given it.
func (e element) scalar(fd protoreflect.FieldDescriptor) (protoreflect.Value, error) {
	if tag := e.node.ShortTag(); !strings.HasPrefix(tag, "!!") || tag == "!!binary" {
		return protoreflect.Value{}, e.errorf(`the YAML tag %.40q is not supported; put text in quotes if it starts with "!"`, tag)
	}
	v, want, ok := parseScalar(fd, e.node.Value)
	if !ok || e.node.Kind != yaml.ScalarNode {
		return protoreflect.Value{}, e.expected(want)
	}
	return v, nil
}

// parseScalar returns text as fd's type, with a description of that type.
func parseScalar(fd protoreflect.FieldDescriptor, text string) (v protoreflect.Value, want string, ok bool) {
	word := strings.TrimSpace(text)
	switch fd.Kind() {
	case protoreflect.StringKind:
		return protoreflect.ValueOfString(text), "text", true
	case protoreflect.BytesKind:
		b, err := base64.StdEncoding.DecodeString(word)
		return protoreflect.ValueOfBytes(b), "base64", err == nil
	case protoreflect.BoolKind:
		b, ok := booleans[strings.ToLower(word)]
		return protoreflect.ValueOfBool(b), "true or false", ok
	case protoreflect.EnumKind:
		return parseEnum(fd.Enum(), word)
	case protoreflect.FloatKind:
		f, err := strconv.ParseFloat(word, 32)
		return protoreflect.ValueOfFloat32(float32(f)), "a number", err == nil
	case protoreflect.DoubleKind:
		f, err := strconv.ParseFloat(word, 64)
		return protoreflect.ValueOfFloat64(f), "a number", err == nil
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		return parseInteger(word, protoreflect.ValueOfInt32)
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return parseInteger(word, protoreflect.ValueOfUint32)
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return parseInteger(word, protoreflect.ValueOfUint64)
	}
	return parseInteger(word, protoreflect.ValueOfInt64)
}

// booleans has YAML 1.1's words too, as they are not in doubt for such a field.
var booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

func parseEnum(enum protoreflect.EnumDescriptor, word string) (v protoreflect.Value, want string, ok bool) {
	var names []string
	for i := range enum.Values().Len() {
		value := enum.Values().Get(i)
		if strings.EqualFold(word, string(value.Name())) {
			v = protoreflect.ValueOfEnum(value.Number())
		}
		if value.Number() != 0 { // which stands for unset
			names = append(names, strings.ToLower(string(value.Name())))
		}
	}
	return v, "one of " + strings.Join(names, ", "), v.IsValid()
}

// parseInteger reads a number in decimal, even with a leading zero. It takes 90.0
// and 1e3, which some JSON writers produce.
func parseInteger[T int32 | uint32 | int64 | uint64](word string, valueOf func(T) protoreflect.Value) (v protoreflect.Value, want string, ok bool) {
	n, err := strconv.ParseInt(word, 10, 64)
	if err != nil {
		f, err := strconv.ParseFloat(word, 64)
		if err != nil || f != math.Trunc(f) {
			return v, "a whole number", false
		}
		if math.Abs(f) >= 1<<53 { // from where a float64 skips integers
			return v, inRange, false
		}
		n = int64(f)
	}
	return valueOf(T(n)), inRange, int64(T(n)) == n && (T(n) < 0) == (n < 0)
}

const inRange = "a number within the field's range"
