package store

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
)

// format is the first byte of every value; a protobuf message follows. It changes
// only when an older release could not safely ignore what is new.
const format = 1

// ErrFormat refuses what a later release has written.
var ErrFormat = errors.New("the format is too new")

func encode(m proto.Message) ([]byte, error) {
	value, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend([]byte{format}, m)
	if err != nil {
		return nil, fmt.Errorf("encode a record: %w", err)
	}
	return value, nil
}

func decode(value []byte, m proto.Message) error {
	switch {
	case len(value) == 0:
		return errors.New("the record is empty")
	case value[0] > format:
		return errorf(ErrFormat, "the record has format %d, and this release reads only format %d; use the later release that wrote it", value[0], format)
	case value[0] != format:
		return fmt.Errorf("the record has format %d, and this release reads only format %d", value[0], format)
	}
	return proto.Unmarshal(value[1:], m)
}

// Decode returns the record in a value that [Store.Follow] delivered under key.
func Decode(key model.Key, value []byte) (model.Record, error) {
	var record model.Record
	switch key.Kind {
	case model.KindTenant:
		record = new(model.Tenant)
	case model.KindSite:
		record = new(model.Site)
	case model.KindDomain:
		record = new(model.Domain)
	case model.KindChain:
		record = new(model.Chain)
	case model.KindChallenges:
		record = new(model.Challenges)
	default:
		return nil, fmt.Errorf("decode %s: unknown kind", key)
	}
	if err := decode(value, record); err != nil {
		return nil, fmt.Errorf("decode %s: %w", key, err)
	}
	if record.Key() != key {
		return nil, fmt.Errorf("decode %s: the value is not that record's", key)
	}
	return record, nil
}

func newUID() uint64 {
	var b [8]byte
	rand.Read(b[:])
	return binary.BigEndian.Uint64(b[:]) | 1<<63 // never zero
}
