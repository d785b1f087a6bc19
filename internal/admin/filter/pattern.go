package filter

import (
	"bytes"
	"strings"

	"go.einride.tech/aip/filtering"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A Pattern is text that a string is, starts with, ends with or contains.
type Pattern struct {
	// Text is what it was made from, with its stars.
	Text string

	literal          []byte
	anyStart, anyEnd bool
}

// Glob returns the pattern of text, which may have "*" at either end.
func Glob(text string) Pattern {
	literal, anyStart := strings.CutPrefix(text, "*")
	literal, anyEnd := strings.CutSuffix(literal, "*")
	return Pattern{text, []byte(literal), anyStart, anyEnd}
}

// Search is [Glob], but text with no "*" at either end may be any part of a string.
func Search(text string) Pattern {
	p := Glob(text)
	if !p.anyStart && !p.anyEnd {
		p.anyStart, p.anyEnd = true, true
	}
	return p
}

// Exact reports whether p matches only its own text.
func (p *Pattern) Exact() bool { return !p.anyStart && !p.anyEnd }

// Matches reports whether s matches p.
func (p *Pattern) Matches(s []byte) bool {
	switch {
	case p.anyStart && p.anyEnd:
		return bytes.Contains(s, p.literal)
	case p.anyStart:
		return bytes.HasSuffix(s, p.literal)
	case p.anyEnd:
		return bytes.HasPrefix(s, p.literal)
	}
	return bytes.Equal(s, p.literal)
}

// parse returns what "f operator text" compares a string with. The text has been normalized.
func (f field) parse(operator, text string) Pattern {
	if operator == filtering.FunctionHas && f.key == "" { // of a map's entry, AIP-160 has ":" ask for the whole value
		return Search(text)
	}
	return Glob(text)
}

// pattern returns the [Term.Pattern] of "f operator text".
func (f field) pattern(operator, text string) *Pattern {
	plain := len(f.parents) == 0 && f.leaf.Kind() == protoreflect.StringKind && !f.leaf.IsList()
	if !plain || operator != filtering.FunctionEquals && (operator != filtering.FunctionHas || text == "*") {
		return nil
	}
	if f.Normalize != nil {
		text = f.Normalize(text)
	}
	return new(f.parse(operator, text))
}
