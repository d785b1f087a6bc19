package cli

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/shingle-proxy/shingle/internal/util/wake"
)

const firstRetryPause = 100 * time.Millisecond

// A patientClient is for long jobs, all of whose calls are safe to repeat. It waits out any
// rate limit. Once the API has answered, it also bears with its absence for --timeout.
// Goroutines may share it once it is connected.
type patientClient struct {
	*client
	answered atomic.Bool
}

// Invoke implements [grpc.ClientConnInterface].
func (p *patientClient) Invoke(ctx context.Context, method string, req, reply any, opts ...grpc.CallOption) error {
	var since time.Time // of the first failure
	for backoff := firstRetryPause; ; backoff = min(2*backoff, maxRetryPause) {
		err := p.client.Invoke(ctx, method, req, reply, opts...)
		e, ok := errors.AsType[*apiError](err)
		if !ok {
			p.answered.Store(err == nil)
			return err
		}
		pause := backoff
		switch passing := e.code == codes.Unavailable || e.code == codes.DeadlineExceeded || e.code == codes.Aborted && e.reason != "STALE_ETAG"; {
		case e.reason == "RATE_LIMITED":
			pause = max(pause, e.retry)
			p.notef("note: a rate limit is reached; waiting %v", pause.Round(time.Millisecond))
		case !passing || !p.answered.Load() || ctx.Err() != nil:
			return err
		case since.IsZero():
			since = time.Now()
			p.notef("note: %v; trying again for %v", err, p.timeout)
		case time.Since(since) > p.timeout:
			return err
		}
		if !wake.Sleep(ctx, pause+rand.N(retryJitter)) {
			return ctx.Err()
		}
	}
}
