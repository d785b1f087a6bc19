package request

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/model"
)

// The limits on free text.
const (
	MaxDisplayName   = 256
	maxMetadata      = 64
	maxMetadataBytes = 4096 // Cloudflare for SaaS allows 4 KB, and a migration brings it along
)

// encoding refuses unknown fields, which would be half obeyed or stored
// unchecked, and text that is not UTF-8, which a URL can carry. A path is spelled
// out only for a violation, as all of them together can be far larger than m.
func (c *Checker) encoding(path func() string, m protoreflect.Message) {
	if c.Full() {
		return
	}
	if unknown := m.GetUnknown(); len(unknown) > 0 {
		number, _, _ := protowire.ConsumeTag(unknown)
		c.Invalid(apierr.Join(path(), fmt.Sprint(number)), "%s has no field with this number; the server may be older than the client", m.Descriptor().Name())
	}
	for field, value := range m.Range {
		switch at := func() string { return apierr.Join(path(), string(field.Name())) }; {
		case field.IsMap() && field.MapValue().Message() != nil:
			for key, entry := range value.Map().Range {
				c.encoding(func() string { return apierr.AtKey(at(), key.String()) }, entry.Message())
			}
		case field.IsList() && field.Message() != nil:
			for i := range value.List().Len() {
				c.encoding(func() string { return apierr.AtIndex(at(), i) }, value.List().Get(i).Message())
			}
		case field.IsMap(), field.IsList():
		case field.Message() != nil:
			c.encoding(at, value.Message())
		case field.Kind() == protoreflect.StringKind && !utf8.ValidString(value.String()):
			c.Invalid(at(), "is not valid UTF-8")
		}
	}
}

// Text checks one line of free text.
func (c *Checker) Text(field, text string, limit int) {
	switch {
	case len(text) > limit:
		c.Invalid(field, "is %d bytes long; the limit is %d", len(text), limit)
	case strings.ContainsFunc(text, unicode.IsControl):
		c.Invalid(field, "holds a line break or other control character; write it on one line")
	}
}

// Metadata checks the metadata of a tenant or domain.
func (c *Checker) Metadata(field string, metadata map[string]string) {
	size := 0
	for key, value := range metadata {
		size += len(key) + len(value)
	}
	if len(metadata) > maxMetadata || size > maxMetadataBytes {
		c.Invalid(field, "has %d entries of %d bytes in all; the limits are %d and %d", len(metadata), size, maxMetadata, maxMetadataBytes)
		return
	}
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		if !model.ValidMetadataKey(key) {
			c.Invalid(apierr.AtKey(field, key), `a key must have from 1 to 63 letters, digits, "_" and "-", and start with a letter or digit`)
		}
		c.Text(apierr.AtKey(field, key), metadata[key], maxMetadataBytes)
	}
}

func wholeRequest() string { return "" }
