// Package apierr has the errors that the API tells its callers, and turns other errors into them.
package apierr

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"

	"github.com/shingle-proxy/shingle/internal/admin/shape"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/sealing"
)

// A Reason is why a call failed. Programs depend on its name and code, so neither
// ever changes.
type Reason struct {
	Code codes.Code
	Name string
}

// The reasons, which the manual lists.
var (
	InvalidField     = Reason{codes.InvalidArgument, "INVALID_FIELD"}
	Malformed        = Reason{codes.InvalidArgument, "MALFORMED_REQUEST"}
	TokenMissing     = Reason{codes.Unauthenticated, "TOKEN_MISSING"}
	TokenInvalid     = Reason{codes.Unauthenticated, "TOKEN_INVALID"}
	TokenExpired     = Reason{codes.Unauthenticated, "TOKEN_EXPIRED"}
	WrongTenant      = Reason{codes.PermissionDenied, "WRONG_TENANT"}
	WrongRole        = Reason{codes.PermissionDenied, "WRONG_ROLE"}
	TenantSuspended  = Reason{codes.PermissionDenied, "TENANT_SUSPENDED"}
	NotFound         = Reason{codes.NotFound, "NOT_FOUND"}
	NoSuchRoute      = Reason{codes.NotFound, "NO_SUCH_ROUTE"}
	NoSuchMethod     = Reason{codes.Unimplemented, "NO_SUCH_METHOD"}
	AlreadyExists    = Reason{codes.AlreadyExists, "ALREADY_EXISTS"}
	NoSuchSite       = Reason{codes.FailedPrecondition, "NO_SUCH_SITE"}
	InUse            = Reason{codes.FailedPrecondition, "IN_USE"}
	AmbiguousTenant  = Reason{codes.FailedPrecondition, "AMBIGUOUS_TENANT"}
	RedirectLoop     = Reason{codes.FailedPrecondition, "REDIRECT_LOOP"}
	NoGoodVersion    = Reason{codes.FailedPrecondition, "NO_GOOD_VERSION"}
	ChangeUnreadable = Reason{codes.FailedPrecondition, "CHANGE_UNREADABLE"}
	ChangeRejected   = Reason{codes.FailedPrecondition, "CHANGE_REJECTED"}
	UsageOff         = Reason{codes.FailedPrecondition, "USAGE_OFF"}
	UsageUnavailable = Reason{codes.Unavailable, "USAGE_UNAVAILABLE"}
	ChecksOff        = Reason{codes.FailedPrecondition, "CHECKS_OFF"}
	SetupOff         = Reason{codes.FailedPrecondition, "SETUP_OFF"}
	WouldFail        = Reason{codes.FailedPrecondition, "REQUESTS_WOULD_FAIL"}
	NeverVerified    = Reason{codes.FailedPrecondition, "NEVER_VERIFIED"}
	ManagedByAnother = Reason{codes.FailedPrecondition, "MANAGED_BY_ANOTHER"}
	CursorExpired    = Reason{codes.OutOfRange, "CURSOR_EXPIRED"}
	DeleteUnfinished = Reason{codes.Aborted, "DELETE_UNFINISHED"}
	StaleEtag        = Reason{codes.Aborted, "STALE_ETAG"}
	WriteConflict    = Reason{codes.Aborted, "WRITE_CONFLICT"}
	tooLarge         = Reason{codes.ResourceExhausted, "REQUEST_TOO_LARGE"}
	LimitReached     = Reason{codes.ResourceExhausted, "LIMIT_REACHED"}
	QuotaExceeded    = Reason{codes.ResourceExhausted, "QUOTA_EXCEEDED"}
	rateLimited      = Reason{codes.ResourceExhausted, "RATE_LIMITED"}
	StoreFull        = Reason{codes.ResourceExhausted, "STORE_FULL"}
	ChangeLagging    = Reason{codes.DeadlineExceeded, "CHANGE_LAGGING"}
	Canceled         = Reason{codes.Canceled, "CANCELED"}
	storeUnavailable = Reason{codes.Unavailable, "STORE_UNAVAILABLE"}
	storeMissing     = Reason{codes.Unavailable, "STORE_MISSING"}
	storeLocked      = Reason{codes.Unavailable, "STORE_LOCKED"}
	CatalogBehind    = Reason{codes.Unavailable, "CATALOG_BEHIND"}
	ShuttingDown     = Reason{codes.Unavailable, "SHUTTING_DOWN"}
	internal         = Reason{codes.Internal, "INTERNAL"}
)

// An Error is an error as the caller is told it.
type Error struct {
	Reason
	Message    string
	Field      string // the part of a valid request that could not be carried out
	Limit      string // the one that was reached, if any
	Violations []*errdetails.BadRequest_FieldViolation
	details    []protoadapt.MessageV1 // any others
	Cause      error                  // for the log alone; set if the fault is on our side
}

// Errorf returns an error for the reason. Its text goes to the caller.
func (r Reason) Errorf(format string, args ...any) *Error {
	return &Error{Reason: r, Message: fmt.Sprintf(format, args...)}
}

// With adds details to a failure that has just been made.
func (f *Error) With(details ...protoadapt.MessageV1) *Error {
	f.details = append(f.details, details...)
	return f
}

func (f *Error) Error() string { return f.Message }

// Is makes an error with the reason [NotFound] a [store.ErrNotFound].
func (f *Error) Is(target error) bool { return f.Reason == NotFound && target == store.ErrNotFound }

// GRPCStatus returns f as it is sent.
func (f *Error) GRPCStatus() *status.Status {
	info, message := &errdetails.ErrorInfo{Domain: "shingle", Reason: f.Name}, f.Message
	if f.Field != "" {
		info.Metadata, message = map[string]string{"field": f.Field}, f.Field+": "+message
	}
	details := append([]protoadapt.MessageV1{info}, f.details...)
	if len(f.Violations) > 0 {
		details = append(details, &errdetails.BadRequest{FieldViolations: f.Violations})
	}
	s := status.New(f.Code, strings.ToValidUTF8(message, "\ufffd"))
	if detailed, err := s.WithDetails(details...); err == nil {
		return detailed
	}
	return s
}

// kinds translates the errors of other packages. One that has a message here is a
// fault on our side, whose own text is not for callers.
var kinds = []struct {
	err     error
	reason  Reason
	message string
}{
	{store.ErrNotFound, NotFound, ""},
	{store.ErrExists, AlreadyExists, ""},
	{store.ErrNoSite, NoSuchSite, ""},
	{store.ErrInUse, InUse, ""},
	{store.ErrLimit, LimitReached, ""},
	{store.ErrConflict, WriteConflict, ""},
	{context.Canceled, Canceled, ""},
	{store.ErrFull, StoreFull, "the store is out of space, and takes no more writes; the operator must free some"},
	{store.ErrUnavailable, storeUnavailable, "the store did not answer, and a write may or may not have been made; try again"},
	{store.ErrNoStore, storeMissing, "this server's etcd has lost the store, or holds another or an older one; its log tells the operator more"},
	{sealing.ErrWrongKey, storeLocked, "this server's key does not open the store; its log tells the operator more"},
	{context.DeadlineExceeded, Canceled, ""}, // last, as ErrUnavailable may wrap it
}

// From decides what the caller is told of an error.
func From(err error) *Error {
	if f, ok := errors.AsType[*Error](err); ok {
		return f
	}
	for _, kind := range kinds {
		switch {
		case !errors.Is(err, kind.err):
		case kind.message != "":
			return &Error{Reason: kind.reason, Message: kind.message, Cause: err}
		case kind.reason == NoSuchSite:
			return &Error{Reason: kind.reason, Message: err.Error(), Field: "domain.site"}
		default:
			return &Error{Reason: kind.reason, Message: err.Error()}
		}
	}
	return &Error{Reason: internal, Message: "internal error; the server's log has the cause", Cause: err}
}

// Within says that err came of one request of a batch, the one at path. It keeps
// the kind of err, by which the store knows what to try again.
func Within(path string, err error) error {
	f := *From(err)
	f.Field = Join(path, f.Field)
	return errors.Join(&f, err)
}

// Join returns the path of a field beneath another. Either may be empty.
func Join(parent, child string) string {
	if parent == "" || child == "" {
		return parent + child
	}
	return parent + "." + child
}

// IsNotFound reports whether err says that a record is not there.
func IsNotFound(err error) bool { return errors.Is(err, store.ErrNotFound) }

// ErrTooLarge refuses a body that is over the limit.
var ErrTooLarge = tooLarge.Errorf("the request is over the limit of %d MiB", shape.MaxBytes>>20)
