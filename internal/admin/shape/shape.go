// Package shape measures a request before it is decoded.
//
// Two bytes of protobuf, or three of JSON, can stand for a message that takes hundreds in
// memory, and each level of nesting takes stack. So a limit on bytes does not bound what
// decoding costs. The checks here read the encoded form once, and build nothing.
package shape

import (
	"errors"
	"fmt"
)

const (
	// MaxBytes is the size of the largest request.
	MaxBytes = 4 << 20
	// MaxValues is how many fields, items of lists and entries of maps a request may have in
	// all. The longest list of redirects has a third as many.
	MaxValues = MaxBytes / valueBytes
	// MaxWidth is how many of them one message, list or map may have.
	MaxWidth = 32 << 10

	// A site's raw Envoy fields may have 24 levels, which start 7 down in an import's JSON.
	// As protobuf, each of those levels is three messages.
	maxJSONDepth, maxWireDepth = 40, 100

	// valueBytes is the least that a value weighs.
	valueBytes = 16
)

// ErrSyntax means that a request is not protobuf at all.
var ErrSyntax = errors.New("is not an encoded message")

var errWide = fmt.Errorf("has a list, map or message with more than %d entries", MaxWidth)

func errDeep(limit int) error { return fmt.Errorf("nests more than %d levels deep", limit) }

func errMany(limit int) error {
	return fmt.Errorf("has more than %d fields and items in all", limit)
}

// A Size is how much a request holds.
type Size struct{ Bytes, Values int }

// Weight returns the bytes, or more if they are dense with values. An import that weighs no
// more than [MaxBytes] is within the limits on both.
func (s Size) Weight() int { return max(s.Bytes, s.Values*valueBytes) }
