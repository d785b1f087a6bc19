package redirects

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// Encode returns a list as it is stored, or nil if it is empty. The largest would not fit in one
// of etcd's values, so it is compressed.
func Encode(list *shinglev1.RedirectList) ([]byte, error) {
	plain, err := proto.MarshalOptions{Deterministic: true}.Marshal(list)
	if len(plain) == 0 {
		return nil, err
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err = w.Write(plain)
	err = errors.Join(err, w.Close())
	return packed.Bytes(), err
}

// Decode is the inverse of [Encode].
func Decode(packed []byte) (*shinglev1.RedirectList, error) {
	list := new(shinglev1.RedirectList)
	if len(packed) == 0 {
		return list, nil
	}
	var plain []byte
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		plain, err = io.ReadAll(r)
	}
	if err != nil {
		return nil, fmt.Errorf("decode a redirect list: %w", err)
	}
	return list, proto.Unmarshal(plain, list)
}
