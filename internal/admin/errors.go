package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"

	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/sealing"
)

// A reason is why a call failed. Programs depend on its name and code, so neither
// ever changes.
type reason struct {
	code codes.Code
	name string
}

var (
	invalidField     = reason{codes.InvalidArgument, "INVALID_FIELD"}
	malformed        = reason{codes.InvalidArgument, "MALFORMED_REQUEST"}
	tokenMissing     = reason{codes.Unauthenticated, "TOKEN_MISSING"}
	tokenInvalid     = reason{codes.Unauthenticated, "TOKEN_INVALID"}
	tokenExpired     = reason{codes.Unauthenticated, "TOKEN_EXPIRED"}
	wrongTenant      = reason{codes.PermissionDenied, "WRONG_TENANT"}
	wrongRole        = reason{codes.PermissionDenied, "WRONG_ROLE"}
	tenantSuspended  = reason{codes.PermissionDenied, "TENANT_SUSPENDED"}
	notFound         = reason{codes.NotFound, "NOT_FOUND"}
	noSuchRoute      = reason{codes.NotFound, "NO_SUCH_ROUTE"}
	noSuchMethod     = reason{codes.Unimplemented, "NO_SUCH_METHOD"}
	alreadyExists    = reason{codes.AlreadyExists, "ALREADY_EXISTS"}
	noSuchSite       = reason{codes.FailedPrecondition, "NO_SUCH_SITE"}
	inUse            = reason{codes.FailedPrecondition, "IN_USE"}
	ambiguousTenant  = reason{codes.FailedPrecondition, "AMBIGUOUS_TENANT"}
	redirectLoop     = reason{codes.FailedPrecondition, "REDIRECT_LOOP"}
	noGoodVersion    = reason{codes.FailedPrecondition, "NO_GOOD_VERSION"}
	changeUnreadable = reason{codes.FailedPrecondition, "CHANGE_UNREADABLE"}
	changeRejected   = reason{codes.FailedPrecondition, "CHANGE_REJECTED"}
	checksOff        = reason{codes.FailedPrecondition, "CHECKS_OFF"}
	wouldFail        = reason{codes.FailedPrecondition, "REQUESTS_WOULD_FAIL"}
	neverVerified    = reason{codes.FailedPrecondition, "NEVER_VERIFIED"}
	cursorExpired    = reason{codes.OutOfRange, "CURSOR_EXPIRED"}
	deleteUnfinished = reason{codes.Aborted, "DELETE_UNFINISHED"}
	staleEtag        = reason{codes.Aborted, "STALE_ETAG"}
	writeConflict    = reason{codes.Aborted, "WRITE_CONFLICT"}
	tooLarge         = reason{codes.ResourceExhausted, "REQUEST_TOO_LARGE"}
	limitReached     = reason{codes.ResourceExhausted, "LIMIT_REACHED"}
	quotaExceeded    = reason{codes.ResourceExhausted, "QUOTA_EXCEEDED"}
	rateLimited      = reason{codes.ResourceExhausted, "RATE_LIMITED"}
	storeFull        = reason{codes.ResourceExhausted, "STORE_FULL"}
	changeLagging    = reason{codes.DeadlineExceeded, "CHANGE_LAGGING"}
	canceled         = reason{codes.Canceled, "CANCELED"}
	storeUnavailable = reason{codes.Unavailable, "STORE_UNAVAILABLE"}
	storeMissing     = reason{codes.Unavailable, "STORE_MISSING"}
	storeLocked      = reason{codes.Unavailable, "STORE_LOCKED"}
	shuttingDown     = reason{codes.Unavailable, "SHUTTING_DOWN"}
	internal         = reason{codes.Internal, "INTERNAL"}
)

// A failure is an error as the caller is told it.
type failure struct {
	reason
	message    string
	field      string // the part of a valid request that could not be carried out
	limit      string // the one that was reached, if any
	violations []*errdetails.BadRequest_FieldViolation
	details    []protoadapt.MessageV1 // any others
	cause      error                  // for the log alone; set if the fault is on our side
}

func (r reason) errorf(format string, args ...any) *failure {
	return &failure{reason: r, message: fmt.Sprintf(format, args...)}
}

// with adds details to a failure that has just been made.
func (f *failure) with(details ...protoadapt.MessageV1) *failure {
	f.details = append(f.details, details...)
	return f
}

func (f *failure) Error() string { return f.message }

func (f *failure) Is(target error) bool { return f.reason == notFound && target == store.ErrNotFound }

// GRPCStatus returns f as it is sent.
func (f *failure) GRPCStatus() *status.Status {
	info, message := &errdetails.ErrorInfo{Domain: "shingle", Reason: f.name}, f.message
	if f.field != "" {
		info.Metadata, message = map[string]string{"field": f.field}, f.field+": "+message
	}
	details := append([]protoadapt.MessageV1{info}, f.details...)
	if len(f.violations) > 0 {
		details = append(details, &errdetails.BadRequest{FieldViolations: f.violations})
	}
	s := status.New(f.code, strings.ToValidUTF8(message, "\ufffd"))
	if detailed, err := s.WithDetails(details...); err == nil {
		return detailed
	}
	return s
}

// kinds translates the errors of other packages. One that has a message here is a
// fault on our side, whose own text is not for callers.
var kinds = []struct {
	err     error
	reason  reason
	message string
}{
	{store.ErrNotFound, notFound, ""},
	{store.ErrExists, alreadyExists, ""},
	{store.ErrNoSite, noSuchSite, ""},
	{store.ErrInUse, inUse, ""},
	{store.ErrLimit, limitReached, ""},
	{store.ErrConflict, writeConflict, ""},
	{context.Canceled, canceled, ""},
	{store.ErrFull, storeFull, "the store is out of space, and takes no more writes; the operator must free some"},
	{store.ErrUnavailable, storeUnavailable, "the store did not answer, and a write may or may not have been made; try again"},
	{store.ErrNoStore, storeMissing, "this server's etcd has lost the store, or holds another or an older one; its log tells the operator more"},
	{sealing.ErrWrongKey, storeLocked, "this server's key does not open the store; its log tells the operator more"},
	{context.DeadlineExceeded, canceled, ""}, // last, as ErrUnavailable may wrap it
}

// explain decides what the caller is told of an error.
func explain(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	for _, kind := range kinds {
		switch {
		case !errors.Is(err, kind.err):
		case kind.message != "":
			return &failure{reason: kind.reason, message: kind.message, cause: err}
		case kind.reason == noSuchSite:
			return &failure{reason: kind.reason, message: err.Error(), field: "domain.site"}
		default:
			return &failure{reason: kind.reason, message: err.Error()}
		}
	}
	return &failure{reason: internal, message: "internal error; the server's log has the cause", cause: err}
}

// within says that err came of one request of a batch, the one at path. It keeps
// the kind of err, by which the store knows what to try again.
func within(path string, err error) error {
	f := *explain(err)
	f.field = join(path, f.field)
	return errors.Join(&f, err)
}

// join returns the path of a field beneath another. Either may be empty.
func join(parent, child string) string {
	if parent == "" || child == "" {
		return parent + child
	}
	return parent + "." + child
}
