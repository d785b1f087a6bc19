package console

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/status"
)

// A failure is an error as a page shows it.
type failure struct {
	status  int
	reason  string // the API's
	Message string
	Faults  []fault
}

// A fault is what is wrong with one field.
type fault struct {
	// Path is the field's in the API, such as "policy.deny_ips[3]".
	Path, Text string
	// Line and Source are set for a field of a file that was typed.
	Line   int
	Source string
}

func (f *failure) Error() string { return f.Message }

// refuse returns the failure of a field that the console itself cannot read.
func refuse(field, format string, args ...any) error {
	text := fmt.Sprintf(format, args...)
	return &failure{status: http.StatusBadRequest, Message: text, Faults: []fault{{Path: field, Text: text}}}
}

// errConflict is the failure of a write to something that has changed since its page was shown.
var errConflict = &failure{
	status: http.StatusConflict, reason: "STALE_ETAG",
	Message: "somebody else has changed this since you opened it; look at how it stands now, and save again if your change still applies",
}

func failureOf(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	s, ok := status.FromError(err)
	if !ok {
		return &failure{status: http.StatusInternalServerError, Message: "the page could not be made; the shard's log has the cause"}
	}
	f := &failure{status: runtime.HTTPStatusFromCode(s.Code()), Message: s.Message()}
	for _, detail := range s.Details() {
		switch detail := detail.(type) {
		case *errdetails.ErrorInfo:
			f.reason = detail.GetReason()
			if field := detail.GetMetadata()["field"]; field != "" {
				f.Message = strings.TrimPrefix(f.Message, field+": ")
				f.Faults = append(f.Faults, fault{Path: field, Text: f.Message})
			}
		case *errdetails.BadRequest:
			for _, v := range detail.GetFieldViolations() {
				f.Faults = append(f.Faults, fault{Path: v.GetField(), Text: v.GetDescription()})
			}
		}
	}
	if f.reason == errConflict.reason {
		return errConflict
	}
	return f
}

func hasReason(err error, reason string) bool { return err != nil && failureOf(err).reason == reason }

// Heading is the title of a page that has nothing else to show.
func (f *failure) Heading() string {
	switch f.status {
	case http.StatusNotFound:
		return "Not found"
	case http.StatusForbidden:
		return "Not for your role"
	case http.StatusUnauthorized:
		return "Signed out"
	case http.StatusBadRequest:
		return "That request is not valid"
	}
	return "Something went wrong"
}

var plainFields = strings.NewReplacer("_id", "", "_ips", " addresses", "_ip", " visitor", "_pem", "", "_", " ", "parent", "tenant", "url", "URL")

var lastStep = regexp.MustCompile(`(\w+)(?:\[(\d+)\]|\[.*\])?$`)

// Where names the place of a fault for a person.
func (f fault) Where() string {
	if f.Line > 0 {
		return fmt.Sprint("Line ", f.Line)
	}
	step := lastStep.FindStringSubmatch(f.Path)
	if step == nil || step[1] == "requests" {
		return "The form"
	}
	where := capital(plainFields.Replace(step[1]))
	if i, err := strconv.Atoi(step[2]); err == nil {
		where += fmt.Sprint(", entry ", i+1)
	}
	return where
}

// of reports whether f is about the input with a name. Inputs are named for the ends of the API's paths.
func (f fault) of(input string) bool {
	path := "." + f.Path + "."
	return strings.Contains(path, "."+input+".") || strings.Contains(path, "."+input+"[")
}
