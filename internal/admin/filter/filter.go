// Package filter evaluates AIP-160 filters on protobuf messages.
//
// As https://google.aip.dev/160 has it, OR binds more tightly than AND, and no
// comparison holds for a field beneath a message that is unset.
package filter

import (
	"errors"
	"fmt"
	"strings"

	"go.einride.tech/aip/filtering"
	expr "google.golang.org/genproto/googleapis/api/expr/v1alpha1"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const maxLength = 2048

// A Filter reports whether a message matches.
type Filter func(protoreflect.Message) bool

// A Field is something that a filter may ask about.
type Field struct {
	// Path leads to a string, bool, enum or timestamp, or to a map of strings.
	Path string
	// Normalize, if set, gives a string from a filter the form that is stored.
	Normalize func(string) string
}

// Compile returns the filter that text describes, for messages of one type. Blank
// text matches everything. Its errors are written for whoever wrote the text.
func Compile(text string, message protoreflect.MessageDescriptor, fields []Field) (Filter, error) {
	if len(text) > maxLength {
		return nil, fmt.Errorf("is %d bytes long; the limit is %d", len(text), maxLength)
	}
	if strings.TrimSpace(text) == "" {
		return func(protoreflect.Message) bool { return true }, nil
	}
	s := newSchema(message, fields)
	var parser filtering.Parser
	parser.Init(text)
	parsed, err := parser.Parse()
	if err != nil {
		return nil, fmt.Errorf("cannot be parsed%s; %s", position(err), s.usage())
	}
	return s.compile(parsed.GetExpr())
}

// position finds where parsing stopped. The parser's own text is a trace of its
// grammar, with the whole filter repeated at each step.
func position(err error) (where string) {
	for ; err != nil; err = errors.Unwrap(err) {
		if e, ok := err.(interface{ Position() filtering.Position }); ok {
			where = fmt.Sprintf(" at column %d", e.Position().Column)
		}
	}
	return where
}

func (s schema) compile(e *expr.Expr) (Filter, error) {
	function, args := e.GetCallExpr().GetFunction(), e.GetCallExpr().GetArgs()
	if _, ok := orderings[function]; ok && len(args) == 2 {
		return s.restriction(args[0], function, args[1])
	}
	operands := make([]Filter, len(args))
	for i, arg := range args {
		var err error
		if operands[i], err = s.compile(arg); err != nil {
			return nil, err
		}
	}
	switch {
	case len(args) == 1 && function == filtering.FunctionNot:
		return func(m protoreflect.Message) bool { return !operands[0](m) }, nil
	case len(args) == 2 && function == filtering.FunctionOr:
		return func(m protoreflect.Message) bool { return operands[0](m) || operands[1](m) }, nil
	case len(args) == 2 && (function == filtering.FunctionAnd || function == filtering.FunctionFuzzyAnd):
		return func(m protoreflect.Message) bool { return operands[0](m) && operands[1](m) }, nil
	}
	return nil, fmt.Errorf("has a part that is not a comparison; %s", s.usage())
}

func (s schema) restriction(left *expr.Expr, operator string, right *expr.Expr) (Filter, error) {
	path, _ := literal(left)
	field, err := s.find(path)
	if err != nil {
		return nil, err
	}
	text, ok := literal(right)
	if !ok {
		return nil, fmt.Errorf("compares %s with something that is not text; put the value in quotes", path)
	}
	if operator == filtering.FunctionHas && text == "*" {
		return field.present, nil
	}
	holds, err := field.predicate(operator, text)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return func(m protoreflect.Message) bool {
		value, ok := field.value(m)
		return ok && holds(value)
	}, nil
}

// literal returns the text of a quoted string, or of bare words joined by dots.
func literal(e *expr.Expr) (text string, ok bool) {
	switch {
	case e.GetIdentExpr() != nil:
		return e.GetIdentExpr().GetName(), true
	case e.GetSelectExpr() != nil:
		text, ok = literal(e.GetSelectExpr().GetOperand())
		return text + "." + e.GetSelectExpr().GetField(), ok
	}
	_, ok = e.GetConstExpr().GetConstantKind().(*expr.Constant_StringValue)
	return e.GetConstExpr().GetStringValue(), ok
}
