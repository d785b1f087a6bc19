package filter

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"go.einride.tech/aip/filtering"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// orderings says, for each operator, which results of a comparison satisfy it.
var orderings = map[string]func(int) bool{
	filtering.FunctionEquals:        func(c int) bool { return c == 0 },
	filtering.FunctionHas:           func(c int) bool { return c == 0 },
	filtering.FunctionNotEquals:     func(c int) bool { return c != 0 },
	filtering.FunctionLessThan:      func(c int) bool { return c < 0 },
	filtering.FunctionLessEquals:    func(c int) bool { return c <= 0 },
	filtering.FunctionGreaterThan:   func(c int) bool { return c > 0 },
	filtering.FunctionGreaterEquals: func(c int) bool { return c >= 0 },
}

type predicate func(protoreflect.Value) bool

// predicate returns the test "f operator text". Its errors complete a sentence
// whose subject is the field.
func (f field) predicate(operator, text string) (predicate, error) {
	satisfies := orderings[operator]
	ordered := satisfies(-1) != satisfies(+1)
	if f.Normalize != nil {
		text = f.Normalize(text)
	}
	form := func(v protoreflect.Value) string {
		if f.Form != nil {
			return f.Form(text, v.String())
		}
		return v.String()
	}
	pattern := f.parse(operator, text)
	switch isString := f.key != "" || f.leaf.Kind() == protoreflect.StringKind; {
	case f.leaf.IsList() && operator == filtering.FunctionHas:
		item := Glob(text)
		return func(v protoreflect.Value) bool { return hasItem(v.List(), &item) }, nil
	case f.leaf.IsList():
		return nil, fmt.Errorf(`is a list; write %[1]s:"VALUE", or %[1]s:*`, f.Path)
	case isString && ordered:
		return func(v protoreflect.Value) bool { return satisfies(strings.Compare(form(v), text)) }, nil
	case isString:
		return func(v protoreflect.Value) bool { return pattern.Matches([]byte(form(v))) == satisfies(0) }, nil
	case f.leaf.IsMap() && operator == filtering.FunctionHas:
		return func(v protoreflect.Value) bool { return v.Map().Has(mapKey(text)) }, nil
	case f.leaf.IsMap():
		return nil, fmt.Errorf(`is a map; write %[1]s.KEY = "VALUE", or %[1]s:KEY`, f.Path)
	case f.isInteger():
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return nil, errors.New("is a whole number")
		}
		return func(v protoreflect.Value) bool { return satisfies(cmp.Compare(v.Int(), n)) }, nil
	case f.leaf.Kind() == protoreflect.MessageKind && f.leaf.Message().Name() != "Timestamp":
		return nil, fmt.Errorf("is set or not; write %s:*", f.Path)
	case f.leaf.Kind() == protoreflect.MessageKind:
		t, err := time.Parse(time.RFC3339, text)
		if err != nil {
			return nil, errors.New(`is a time; give one in RFC 3339 form and in quotes, such as "2030-01-31T00:00:00Z"`)
		}
		return func(v protoreflect.Value) bool {
			return satisfies(v.Message().Interface().(*timestamppb.Timestamp).AsTime().Compare(t))
		}, nil
	case ordered:
		return nil, errors.New("has no order; compare it with = or !=")
	}
	want, err := f.constant(text)
	return func(v protoreflect.Value) bool { return v.Equal(want) == satisfies(0) }, err
}

// constant returns the value of a bool or enum that text names. An enum's may
// be in any case, with hyphens for underscores.
func (f field) constant(text string) (protoreflect.Value, error) {
	if f.leaf.Kind() == protoreflect.BoolKind {
		if text != "true" && text != "false" {
			return protoreflect.Value{}, errors.New("is true or false")
		}
		return protoreflect.ValueOfBool(text == "true"), nil
	}
	values := f.leaf.Enum().Values()
	name := strings.ToUpper(strings.ReplaceAll(text, "-", "_"))
	if value := values.ByName(protoreflect.Name(name)); value != nil {
		return protoreflect.ValueOfEnum(value.Number()), nil
	}
	var names []string
	for i := 1; i < values.Len(); i++ { // the first is "unspecified"
		names = append(names, string(values.Get(i).Name()))
	}
	return protoreflect.Value{}, fmt.Errorf("is one of %s", strings.Join(names, ", "))
}

func hasItem(list protoreflect.List, pattern *Pattern) bool {
	for i := range list.Len() {
		if pattern.Matches([]byte(list.Get(i).String())) {
			return true
		}
	}
	return false
}
