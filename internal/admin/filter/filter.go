// Package filter evaluates AIP-160 filters on protobuf messages.
//
// As https://google.aip.dev/160 has it, OR binds more tightly than AND, and no
// comparison holds for a field beneath a message that is unset.
package filter

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.einride.tech/aip/filtering"
	expr "google.golang.org/genproto/googleapis/api/expr/v1alpha1"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const maxLength = 2048

// A Filter is the terms that a message has to match, which were joined by AND.
type Filter []Term

// A Term is a part of a filter. It says what it needs, so that a list can test it on less than a whole message.
type Term struct {
	Matches Test
	// Paths are those of the fields that it reads.
	Paths []string
	// Pattern is set if it asks only whether its one field, a string, matches that.
	Pattern *Pattern
}

// A Test reports whether a message matches.
type Test func(protoreflect.Message) bool

// Matches reports whether m matches every term.
func (f Filter) Matches(m protoreflect.Message) bool {
	for _, term := range f {
		if !term.Matches(m) {
			return false
		}
	}
	return true
}

// A Field is something that a filter may ask about.
type Field struct {
	// Path leads to a string, bool, integer, enum or timestamp, to a map or list of
	// strings, or to a message, of which a filter can ask only whether it is set. Its
	// first step may be a list of messages, of which a filter asks whether any has a value.
	Path string
	// Normalize, if set, gives a string from a filter its canonical form.
	Normalize func(string) string
	// Form, if set, is for a string that has several spellings. It returns the one
	// to compare with text, which has been normalized.
	Form func(text, stored string) string
}

// Compile returns the filter that text describes, for messages of one type. Blank
// text matches everything. Its errors are written for whoever wrote the text.
func Compile(text string, message protoreflect.MessageDescriptor, fields []Field) (Filter, error) {
	if len(text) > maxLength {
		return nil, fmt.Errorf("is %d bytes long; the limit is %d", len(text), maxLength)
	}
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	s := newSchema(message, fields)
	var parser filtering.Parser
	parser.Init(closeUp(s.respellEnums(text)))
	parsed, err := parser.Parse()
	if err != nil {
		for _, m := range called.FindAllStringSubmatch(text, -1) {
			if err := miscased(m[1]); err != nil {
				return nil, err
			}
		}
		return nil, fmt.Errorf("cannot be parsed%s; %s", position(err), s.usage())
	}
	return s.terms(parsed.GetExpr())
}

// quoted matches a string, so that a pattern which has it first does not look inside one.
const quoted = `"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'`

var (
	// hyphenated finds a field that is compared with bare words joined by hyphens.
	hyphenated = regexp.MustCompile(quoted + `|([\w.]+)\s*(?:!=|=|:)\s*\w+(?:-\w+)+`)
	// called finds a word that the parser takes for a function, as in "not(".
	called = regexp.MustCompile(quoted + `|(\w+)\(`)
	// padded finds closing brackets that have space before them.
	padded = regexp.MustCompile(quoted + `|(?:[\s\v\x{85}\pZ]+\)+)+`)
)

// closeUp moves the space before closing brackets, which the parser refuses, to after them.
func closeUp(text string) string {
	return padded.ReplaceAllStringFunc(text, func(match string) string {
		if !strings.HasSuffix(match, ")") {
			return match
		}
		return strings.Repeat(")", strings.Count(match, ")")) + strings.ReplaceAll(match, ")", "")
	})
}

// miscased returns an error if word would be an operator in capitals.
func miscased(word string) error {
	if upper := strings.ToUpper(word); word != upper && (upper == "AND" || upper == "OR" || upper == "NOT") {
		return fmt.Errorf("has %q, which is an operator only in capitals; write %s", word, upper)
	}
	return nil
}

// respellEnums lets an enum's value have hyphens without quotes, though the grammar
// does not. Every column stays where it was.
func (s schema) respellEnums(text string) string {
	return hyphenated.ReplaceAllStringFunc(text, func(match string) string {
		if f, err := s.find(hyphenated.FindStringSubmatch(match)[1]); err == nil && f.leaf.Enum() != nil {
			return strings.ReplaceAll(match, "-", "_")
		}
		return match
	})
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

// terms splits e at each AND that is beneath no other operator.
func (s schema) terms(e *expr.Expr) (Filter, error) {
	args := e.GetCallExpr().GetArgs()
	if !isAnd(e) {
		term, err := s.compile(e)
		return Filter{term}, err
	}
	left, err := s.terms(args[0])
	if err != nil {
		return nil, err
	}
	right, err := s.terms(args[1])
	return append(left, right...), err
}

func isAnd(e *expr.Expr) bool {
	function := e.GetCallExpr().GetFunction()
	return len(e.GetCallExpr().GetArgs()) == 2 && (function == filtering.FunctionAnd || function == filtering.FunctionFuzzyAnd)
}

func (s schema) compile(e *expr.Expr) (term Term, _ error) {
	function, args := e.GetCallExpr().GetFunction(), e.GetCallExpr().GetArgs()
	if _, ok := orderings[function]; ok && len(args) == 2 {
		return s.restriction(args[0], function, args[1])
	}
	operands := make([]Test, len(args))
	for i, arg := range args {
		operand, err := s.compile(arg)
		if err != nil {
			return Term{}, err
		}
		operands[i], term.Paths = operand.Matches, append(term.Paths, operand.Paths...)
	}
	switch {
	case len(args) == 1 && function == filtering.FunctionNot:
		term.Matches = func(m protoreflect.Message) bool { return !operands[0](m) }
	case len(args) == 2 && function == filtering.FunctionOr:
		term.Matches = func(m protoreflect.Message) bool { return operands[0](m) || operands[1](m) }
	case isAnd(e):
		term.Matches = func(m protoreflect.Message) bool { return operands[0](m) && operands[1](m) }
	default:
		return Term{}, cmp.Or(miscased(cmp.Or(function, e.GetIdentExpr().GetName())), fmt.Errorf("has a part that is not a comparison; %s", s.usage()))
	}
	return term, nil
}

func (s schema) restriction(left *expr.Expr, operator string, right *expr.Expr) (Term, error) {
	path, _ := literal(left)
	field, err := s.find(path)
	if err != nil {
		return Term{}, err
	}
	text, ok := literal(right)
	if n, isNumber := right.GetConstExpr().GetConstantKind().(*expr.Constant_Int64Value); isNumber && field.isInteger() {
		text, ok = strconv.FormatInt(n.Int64Value, 10), true
	}
	if !ok {
		return Term{}, fmt.Errorf("compares %.64q with something that is not text; put the value in quotes", path)
	}
	matches, err := field.filter(operator, text)
	if err != nil {
		return Term{}, fmt.Errorf("%s %w", path, err)
	}
	return Term{matches, []string{field.Path}, field.pattern(operator, text)}, nil
}

// filter is [field.predicate] for the message that f is in.
func (f field) filter(operator, text string) (Test, error) {
	if len(f.parents) > 0 && f.parents[0].IsList() {
		return f.filterItems(operator, text)
	}
	if operator == filtering.FunctionHas && text == "*" {
		return f.present, nil
	}
	holds, err := f.predicate(operator, text)
	return func(m protoreflect.Message) bool {
		value, ok := f.value(m)
		return ok && holds(value)
	}, err
}

func (f field) filterItems(operator, text string) (Test, error) {
	if operator != filtering.FunctionHas {
		return nil, fmt.Errorf("is in a list; write %s:VALUE", f.Path)
	}
	list := f.parents[0]
	f.parents = f.parents[1:]
	matches, err := f.filter(operator, text)
	return func(m protoreflect.Message) bool {
		items := m.Get(list).List()
		for i := range items.Len() {
			if matches(items.Get(i).Message()) {
				return true
			}
		}
		return false
	}, err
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
