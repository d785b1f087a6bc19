package admin

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

const (
	// A gRPC status travels in headers, which many clients cut off at 8 KiB. So
	// only so many violations are kept, and its message describes the first few.
	maxViolations = 20
	maxDescribed  = 5

	maxDisplayName   = 256
	maxMetadata      = 16
	maxMetadataBytes = 1024
)

// violations gathers what is wrong with the fields of a request.
type violations struct {
	list    []*errdetails.BadRequest_FieldViolation
	omitted int
}

// invalid notes a violation. Both its parts may quote the request, where a private
// key can turn up in any field, so they are scrubbed.
func (v *violations) invalid(field, format string, args ...any) {
	if len(v.list) == maxViolations {
		v.omitted++
		return
	}
	v.list = append(v.list, &errdetails.BadRequest_FieldViolation{
		Field:       textutil.Scrub(field),
		Description: textutil.Scrub(fmt.Sprintf(format, args...)),
	})
}

// errFor returns the violations as one error, or nil if there are none.
func (v *violations) errFor(r reason) error {
	if len(v.list) == 0 {
		return nil
	}
	var described, named []string
	for i, violation := range v.list {
		if i < maxDescribed {
			described = append(described, violation.GetField()+": "+violation.GetDescription())
		} else {
			named = append(named, violation.GetField())
		}
	}
	if v.omitted > 0 {
		named = append(named, fmt.Sprintf("and %d more", v.omitted))
	}
	if len(named) > 0 {
		described = append(described, "also invalid: "+strings.Join(named, ", "))
	}
	return &failure{reason: r, message: strings.Join(described, "\n"), violations: v.list}
}

func wholeRequest() string { return "" }

// checkEncoding refuses unknown fields, which would be half obeyed or stored
// unchecked, and text that is not UTF-8, which a URL can carry. A path is spelled
// out only for a violation, as all of them together can be far larger than m.
func (v *violations) checkEncoding(path func() string, m protoreflect.Message) {
	if len(v.list) == maxViolations {
		return
	}
	if unknown := m.GetUnknown(); len(unknown) > 0 {
		number, _, _ := protowire.ConsumeTag(unknown)
		v.invalid(join(path(), fmt.Sprint(number)), "%s has no field with this number; the server may be older than the client", m.Descriptor().Name())
	}
	for field, value := range m.Range {
		switch at := func() string { return join(path(), string(field.Name())) }; {
		case field.IsMap() && field.MapValue().Message() != nil:
			for key, entry := range value.Map().Range {
				v.checkEncoding(func() string { return atKey(at(), key.String()) }, entry.Message())
			}
		case field.IsList() && field.Message() != nil:
			for i := range value.List().Len() {
				v.checkEncoding(func() string { return atIndex(at(), i) }, value.List().Get(i).Message())
			}
		case field.IsMap(), field.IsList():
		case field.Message() != nil:
			v.checkEncoding(at, value.Message())
		case field.Kind() == protoreflect.StringKind && !utf8.ValidString(value.String()):
			v.invalid(at(), "is not valid UTF-8")
		}
	}
}

// checkText checks one line of free text.
func (v *violations) checkText(field, text string, limit int) {
	switch {
	case len(text) > limit:
		v.invalid(field, "is %d bytes long; the limit is %d", len(text), limit)
	case strings.ContainsFunc(text, unicode.IsControl):
		v.invalid(field, "holds a line break or other control character; write it on one line")
	}
}

func (v *violations) checkMetadata(field string, metadata map[string]string) {
	size := 0
	for key, value := range metadata {
		size += len(key) + len(value)
	}
	if len(metadata) > maxMetadata || size > maxMetadataBytes {
		v.invalid(field, "has %d entries of %d bytes in all; the limits are %d and %d", len(metadata), size, maxMetadata, maxMetadataBytes)
		return
	}
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		if !model.ValidMetadataKey(key) {
			v.invalid(atKey(field, key), `a key must have from 1 to 63 lower-case letters, digits, "_" and "-", and start with a letter or digit`)
		}
		v.checkText(atKey(field, key), metadata[key], maxMetadataBytes)
	}
}

func atIndex(field string, i int) string { return fmt.Sprintf("%s[%d]", field, i) }
func atKey(field, key string) string     { return fmt.Sprintf("%s[%.64q]", field, key) }
