package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// An apiError is a call that failed, without gRPC's framing in its text.
type apiError struct {
	code       codes.Code
	reason     string // the API's own, if it gave one
	text       string
	retry      time.Duration // how long to wait before another try, if the API says
	violations []*errdetails.BadRequest_FieldViolation
}

func (e *apiError) Error() string { return e.text }

// GRPCStatus gives other packages the code.
func (e *apiError) GRPCStatus() *status.Status { return status.New(e.code, e.text) }

// statusCode returns the code of a failed call, or Unknown for any other error.
func statusCode(err error) codes.Code {
	if e, ok := errors.AsType[*apiError](err); ok {
		return e.code
	}
	return codes.Unknown
}

// hasReason reports whether err is that of a call which the API failed for a reason.
func hasReason(err error, reason string) bool {
	e, ok := errors.AsType[*apiError](err)
	return ok && e.reason == reason
}

// callError converts the error of a call. Unless the server answered, the text
// is gRPC's own and needs context.
func (c *client) callError(err error, answered bool) *apiError {
	s := status.Convert(err)
	e := &apiError{code: s.Code(), text: s.Message()}
	for _, detail := range s.Details() {
		switch detail := detail.(type) {
		case *errdetails.BadRequest:
			e.violations = append(e.violations, detail.GetFieldViolations()...)
		case *errdetails.RetryInfo:
			e.retry = detail.GetRetryDelay().AsDuration()
		case *errdetails.ErrorInfo:
			e.reason = detail.GetReason()
			e.heed(detail)
		}
	}
	switch {
	case len(s.Details()) == 0 && foreignReply.MatchString(e.text):
		e.code = codes.Unavailable
		e.text = fmt.Sprintf("the server at %s does not answer as Shingle's API%s; check --api or SHINGLE_API", c.endpoint.address, httpStatus(e.text))
	case answered:
	case e.code == codes.DeadlineExceeded:
		e.text = fmt.Sprintf("the API at %s did not answer within %s (--timeout)", c.endpoint.address, c.timeout)
	case e.code == codes.Unavailable && strings.Contains(e.text, "failed to verify certificate"):
		e.text = fmt.Sprintf("cannot trust the API at %s: %s; check the address, and --api-ca or SHINGLE_API_CA", c.endpoint.address, transportNoise.Replace(e.text))
	case e.code == codes.Unavailable:
		e.text = fmt.Sprintf("cannot reach the API at %s: %s; check that it runs, and --api or SHINGLE_API", c.endpoint.address, transportNoise.Replace(e.text))
	}
	return e
}

// foreignReply matches what gRPC says of a web server, whose page it goes on to
// quote, and of a gRPC server that has other services.
var foreignReply = regexp.MustCompile(`unexpected HTTP status code|unexpected content-type|missing HTTP content-type|looked like an HTTP/1\.1 header|^unknown service`)

var statusInText = regexp.MustCompile(`^unexpected HTTP status code received from server: (\d+)`)

// httpStatus returns the status that gRPC's text gives, if any, as an aside.
func httpStatus(text string) string {
	if m := statusInText.FindStringSubmatch(text); m != nil {
		return " (HTTP " + m[1] + ")"
	}
	return ""
}

var transportNoise = strings.NewReplacer("connection error: desc = ", "", "transport: ", "", "Error while dialing: ", "", `"`, "", `\`, "")

// heed puts what the API says of a valid request in terms of flags.
func (e *apiError) heed(info *errdetails.ErrorInfo) {
	if field := info.GetMetadata()["field"]; field != "" {
		e.violations = append(e.violations, &errdetails.BadRequest_FieldViolation{
			Field: field, Description: strings.TrimPrefix(e.text, field+": "),
		})
	}
	if info.GetReason() == "AMBIGUOUS_TENANT" {
		cause, _, _ := strings.Cut(e.text, "; ") // the rest is advice for the API's own callers
		e.text = cause + "; name the tenant with --tenant"
	}
}

// explain returns the text of err, with any fields that it blames named as they
// were given to cmd.
func explain(cmd *cobra.Command, err error) string {
	e, ok := err.(*apiError) //nolint:errorlint // a wrapper has words of its own
	if !ok || len(e.violations) == 0 {
		return err.Error()
	}
	lines := make([]string, len(e.violations))
	for i, v := range e.violations {
		lines[i] = printable(fieldLabel(cmd, v.GetField()) + ": " + v.GetDescription())
	}
	if len(lines) == 1 {
		return lines[0]
	}
	return "the request was refused:\n  " + strings.Join(lines, "\n  ")
}
