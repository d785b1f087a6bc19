package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/grpclog"
)

var (
	// libraryLog is for libraries that have one logger in a process. It is nil until [Start].
	libraryLog atomic.Pointer[slog.Logger]
	// troubles paces the log, as a collector that is down fails every export.
	troubles = rate.Sometimes{Interval: 5 * time.Minute}
)

func logOf(library string) *slog.Logger {
	return cmp.Or(libraryLog.Load(), slog.Default()).With("library", library)
}

// CaptureLogs has gRPC and OpenTelemetry write to the log that [Start] is given, and not to
// standard error. It must be called before gRPC is used.
func CaptureLogs() {
	// gRPC warns of every failed dial, which those who dial report once, and better.
	grpclog.SetLoggerV2(grpcLog{grpclog.NewLoggerV2(io.Discard, io.Discard, io.Discard)})
	otel.SetErrorHandler(otel.ErrorHandlerFunc(reportTrouble))
	otel.SetLogger(logr.FromSlogHandler(otelLog{slog.DiscardHandler}))
}

func reportTrouble(err error) {
	if err != nil {
		troubles.Do(func() {
			logOf("opentelemetry").Warn("telemetry is being lost; this is said at most every 5 minutes", "error", err)
		})
	}
}

// A grpcLog passes on gRPC's errors.
type grpcLog struct{ grpclog.LoggerV2 }

func (grpcLog) Error(args ...any)                   { logOf("grpc").Error(strings.TrimSpace(fmt.Sprintln(args...))) }
func (g grpcLog) Errorln(args ...any)               { g.Error(args...) }
func (g grpcLog) Errorf(format string, args ...any) { g.Error(fmt.Sprintf(format, args...)) }

// grpclog ends the process once one of these returns.
func (g grpcLog) Fatal(args ...any)                 { g.Error(args...) }
func (g grpcLog) Fatalln(args ...any)               { g.Error(args...) }
func (g grpcLog) Fatalf(format string, args ...any) { g.Errorf(format, args...) }

// An otelLog passes on the SDK's errors, less their attributes, which quote headers.
type otelLog struct{ slog.Handler }

func (otelLog) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelError }

func (otelLog) Handle(_ context.Context, r slog.Record) error {
	logOf("opentelemetry").Error(r.Message)
	return nil
}
