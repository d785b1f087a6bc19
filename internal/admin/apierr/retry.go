package apierr

import (
	"fmt"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/protobuf/types/known/durationpb"
)

// The retry times of limits that time alone does not lift.
const (
	QuotaRetry = time.Minute
	BusyRetry  = time.Second
)

// Over adds to f the limit that its subject has reached, and when to try again.
func (f *Error) Over(subject, limit string, value int32, retry time.Duration) *Error {
	f.Limit = limit
	return f.With(
		&errdetails.QuotaFailure{Violations: []*errdetails.QuotaFailure_Violation{{
			Subject: subject, Description: f.Message, QuotaId: limit, QuotaValue: int64(value),
		}}},
		&errdetails.RetryInfo{RetryDelay: durationpb.New(retry)},
	)
}

// TooFast refuses a call that a later try will get through. The format is given value.
func TooFast(subject, limit string, value int32, retry time.Duration, format string) *Error {
	const step = 10 * time.Millisecond
	retry = (retry + step - 1).Truncate(step)
	return rateLimited.Errorf("%s; try again in %v", fmt.Sprintf(format, value), retry).Over(subject, limit, value, retry)
}
