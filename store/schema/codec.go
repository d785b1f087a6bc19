package schema

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
)

// A format is the first byte of every value, and a protobuf message follows. A record is written
// in the first format whose readers can safely ignore whatever they do not know of it.
const (
	Format = 1
	// GuardedFormat is for a record that is [model.Guarded]. It is the newest.
	GuardedFormat = 2
)

// ErrFormat refuses what a later release has written.
var ErrFormat = errors.New("the format is too new")

// A newFormatError is an [ErrFormat].
type newFormatError byte

func (e newFormatError) Error() string {
	return fmt.Sprintf("the record has format %d, and this release reads only formats up to %d; use the later release that wrote it", byte(e), GuardedFormat)
}

func (newFormatError) Unwrap() error { return ErrFormat }

// Encode returns the value that holds m.
func Encode(m proto.Message) ([]byte, error) {
	format := byte(Format)
	if model.Guarded(m) {
		format = GuardedFormat
	}
	value, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend([]byte{format}, m)
	if err != nil {
		return nil, fmt.Errorf("encode a record: %w", err)
	}
	return value, nil
}

// Decode is the inverse of [Encode].
func Decode(value []byte, m proto.Message) error {
	switch {
	case len(value) == 0:
		return errors.New("the record is empty")
	case value[0] > GuardedFormat:
		return newFormatError(value[0])
	case value[0] < Format:
		return fmt.Errorf("the record has format %d, which no release writes", value[0])
	}
	return proto.Unmarshal(value[1:], m)
}

// DecodeServed returns the record in a value that a shard has copied under key.
func DecodeServed(key model.Key, value []byte) (model.Record, error) {
	kind := servedKinds[key.Kind]
	if kind == nil {
		return nil, fmt.Errorf("decode %s: unknown kind", key)
	}
	m, err := kind.Decode(value)
	if err != nil {
		return nil, fmt.Errorf("decode %s: %w", key, err)
	}
	record := m.(model.Record) // as served has made sure
	if record.Key() != key {
		return nil, fmt.Errorf("decode %s: the value is not that record's", key)
	}
	return record, nil
}
