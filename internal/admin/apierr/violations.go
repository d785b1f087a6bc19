package apierr

import (
	"fmt"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

const (
	// A gRPC status travels in headers, which many clients cut off at 8 KiB. So
	// only so many violations are kept, and its message describes the first few.
	maxViolations = 20
	maxDescribed  = 5
)

// Violations gathers what is wrong with the fields of a request.
type Violations struct {
	list    []*errdetails.BadRequest_FieldViolation
	omitted int
}

// Invalid notes a violation. Both its parts may quote the request, where a private
// key can turn up in any field, so they are scrubbed.
func (v *Violations) Invalid(field, format string, args ...any) {
	if len(v.list) == maxViolations {
		v.omitted++
		return
	}
	v.list = append(v.list, &errdetails.BadRequest_FieldViolation{
		Field:       textutil.Scrub(field),
		Description: textutil.Scrub(fmt.Sprintf(format, args...)),
	})
}

// Err returns the violations as one error, or nil if there are none.
func (v *Violations) Err(r Reason) error {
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
	return &Error{Reason: r, Message: strings.Join(described, "\n"), Violations: v.list}
}

// AtIndex returns the path of an element of a list.
func AtIndex(field string, i int) string { return fmt.Sprintf("%s[%d]", field, i) }

// AtKey returns the path of an entry of a map.
func AtKey(field, key string) string { return fmt.Sprintf("%s[%.64q]", field, key) }

// Full reports whether further violations would only be counted.
func (v *Violations) Full() bool { return len(v.list) == maxViolations }
