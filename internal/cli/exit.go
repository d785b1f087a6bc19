package cli

import (
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
)

// Scripts rely on these, so their meanings never change.
const (
	exitOK          = 0
	exitFailure     = 1
	exitUsage       = 2 // or invalid input
	exitNotFound    = 3
	exitConflict    = 4
	exitDenied      = 5
	exitUnavailable = 6
	exitUnconfirmed = 7  // written, but not seen to take effect
	exitRejected    = 8  // written, and refused by an Envoy
	exitPartial     = 9  // some rows failed, and the others are done
	exitUnsound     = 10 // a check of the deployment found a failure
	exitDrift       = 11 // the deployment differs from its files
	exitInterrupted = 130
)

var exitCodes = map[codes.Code]int{
	codes.InvalidArgument:    exitUsage,
	codes.NotFound:           exitNotFound,
	codes.AlreadyExists:      exitConflict,
	codes.Aborted:            exitConflict,
	codes.FailedPrecondition: exitConflict,
	codes.OutOfRange:         exitConflict,
	codes.Unauthenticated:    exitDenied,
	codes.PermissionDenied:   exitDenied,
	codes.Unavailable:        exitUnavailable,
	codes.ResourceExhausted:  exitUnavailable,
	codes.DeadlineExceeded:   exitUnavailable,
}

// An exitError chooses the exit code of the error that it wraps.
type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

// UsageError marks err as bad usage or invalid input, for which [Run] returns 2.
// It returns nil for nil.
func UsageError(err error) error {
	if err == nil {
		return nil
	}
	return exitError{err, exitUsage}
}

func usagef(format string, args ...any) error {
	return UsageError(fmt.Errorf(format, args...))
}

func exitCode(err error) int {
	if e, ok := errors.AsType[exitError](err); ok {
		return e.code
	}
	if code, ok := exitCodes[statusCode(err)]; ok {
		return code
	}
	return exitFailure
}

// interrupted replaces the error that an interrupt caused.
func interrupted(err error) error {
	if exitCode(err) == exitUnconfirmed {
		return exitError{errors.New("interrupted while waiting; the change is stored"), exitInterrupted}
	}
	return exitError{errors.New("interrupted"), exitInterrupted}
}
