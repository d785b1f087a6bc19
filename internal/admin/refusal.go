package admin

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"
)

// The retry times of limits that time alone does not lift.
const (
	quotaRetry = time.Minute
	busyRetry  = time.Second
)

// over adds to f the limit that its subject has reached, and when to try again.
func (f *failure) over(subject, limit string, value int32, retry time.Duration) *failure {
	f.limit = limit
	return f.with(
		&errdetails.QuotaFailure{Violations: []*errdetails.QuotaFailure_Violation{{
			Subject: subject, Description: f.message, QuotaId: limit, QuotaValue: int64(value),
		}}},
		&errdetails.RetryInfo{RetryDelay: durationpb.New(retry)},
	)
}

// tooFast refuses a call that a later try will get through. The format is given value.
func tooFast(subject, limit string, value int32, retry time.Duration, format string) *failure {
	const step = 10 * time.Millisecond
	retry = (retry + step - 1).Truncate(step)
	return rateLimited.errorf("%s; try again in %v", fmt.Sprintf(format, value), retry).over(subject, limit, value, retry)
}

// countRefusal counts f if it is for want of some resource.
func (s *server) countRefusal(ctx context.Context, f *failure) {
	if f.code == codes.ResourceExhausted {
		s.refusals.Add(ctx, 1, metric.WithAttributes(attribute.String("reason", f.name), attribute.String("limit", f.limit)))
	}
}
