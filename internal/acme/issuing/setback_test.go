package issuing

import (
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/acme/acmeclient"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/model"
)

func TestRateLimitBindsOnlyWhomItIsAbout(t *testing.T) {
	for _, tt := range []struct {
		name, detail string
		want         schedule.Scope
	}{
		{"shop.example.com", "too many new orders (300) from this account in the last 3h0m0s", schedule.NewOrders},
		{"shop.example.com", "Service busy; retry later.", schedule.Unnamed},
		{"shop.example.com", "HTTP status 429", schedule.Unnamed},
		{"shop.example.com", `too many certificates (50) already issued for "example.com"`, schedule.OneRegisteredDomain},
		{"*.example.com", `too many certificates (50) already issued for "example.com"`, schedule.OneRegisteredDomain},
		{"example.com", `too many failed authorizations (5) for "example.com"`, schedule.OneName},
		{"shop.example.com", "too many certificates (5) already issued for this exact set of identifiers", schedule.OneName},
		{"shop.example.com", "your account may not order for shop.example.com for now", schedule.OneName},
	} {
		if got := scopeOf(tt.detail, tt.name); got != tt.want {
			t.Errorf("%s: %q has scope %d, want %d", tt.name, tt.detail, got, tt.want)
		}
	}
}

func TestOfServerErrorsOnly503BindsEveryone(t *testing.T) {
	for status, want := range map[int]schedule.Scope{http.StatusServiceUnavailable: schedule.Everyone, http.StatusInternalServerError: schedule.OneName} {
		if got := failureOf(&acmeclient.Error{Status: status}, "example.com").Scope; got != want {
			t.Errorf("%d has scope %d, want %d", status, got, want)
		}
	}
}

func TestAttemptThatTheCADoesNotFinishIsGivenUp(t *testing.T) {
	now := time.Now()
	j := &job{order: &model.Order{Attempt: &model.Attempt{StartUnixMilli: now.Add(-attemptPatience - time.Minute).UnixMilli()}}}
	// It may be that old only because no shard was running, so a job still gives it a while.
	if err := j.await(t.Context(), now, now.Add(jobPatience)); err != nil {
		t.Errorf("a short wait gives %v", err)
	}
	err := j.await(t.Context(), now.Add(2*jobPatience), now.Add(jobPatience))
	if back, ok := errors.AsType[*schedule.Failure](err); !ok || back.Disposition != schedule.Abandoned {
		t.Errorf("a long wait gives %v", err)
	}
}
