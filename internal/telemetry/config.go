package telemetry

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
)

// A Protocol is a form of OTLP.
type Protocol string

// The protocols, as OTEL_EXPORTER_OTLP_PROTOCOL spells them.
const (
	GRPC Protocol = "grpc"
	HTTP Protocol = "http/protobuf"
)

// Config says where a process's telemetry goes. With its zero value, it goes nowhere.
type Config struct {
	// Metrics is where Prometheus is served, and Profiles where pprof is. Either may be nil.
	Metrics, Profiles net.Listener
	// PushMetrics and PushTraces are empty for a signal that is not sent by OTLP.
	PushMetrics, PushTraces Protocol
}

// Measures reports whether anybody can see the metrics.
func (c Config) Measures() bool { return c.Metrics != nil || c.PushMetrics != "" }

// Close closes the listeners.
func (c Config) Close() {
	for _, l := range []net.Listener{c.Metrics, c.Profiles} {
		if l != nil {
			l.Close()
		}
	}
}

// FromEnvironment returns what the OTEL_ variables ask for, with no listeners, and the
// address at which they would have Prometheus served, if any.
//
// The SDK reads most of the variables for itself, but where one is wrong it goes on with a
// default, which for an endpoint is another server. So they are checked here first.
func FromEnvironment() (c Config, prometheus string, err error) {
	var e environment
	if e.choice("OTEL_SDK_DISABLED", "true", "false") == "true" {
		return c, "", nil
	}
	e.choice("OTEL_LOGS_EXPORTER", "none")
	e.choices("OTEL_PROPAGATORS", "tracecontext", "baggage")
	e.pairs("OTEL_RESOURCE_ATTRIBUTES")

	if slices.Contains(e.exporters("TRACES", "otlp", "none"), "otlp") {
		c.PushTraces = e.otlp("TRACES")
		e.choice("OTEL_TRACES_SAMPLER", "always_on", "always_off", "traceidratio", "parentbased_always_on", "parentbased_always_off", "parentbased_traceidratio")
		e.check("OTEL_TRACES_SAMPLER_ARG", "a number from 0 to 1", func(text string) bool {
			ratio, err := strconv.ParseFloat(text, 64)
			return err == nil && ratio >= 0 && ratio <= 1
		})
		e.positive("OTEL_BSP_SCHEDULE_DELAY", "OTEL_BSP_EXPORT_TIMEOUT", "OTEL_BSP_MAX_QUEUE_SIZE", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE")
	}
	metrics := e.exporters("METRICS", "otlp", "prometheus", "none")
	if slices.Contains(metrics, "otlp") {
		c.PushMetrics = e.otlp("METRICS")
		e.choice("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "cumulative", "delta", "lowmemory")
		e.positive("OTEL_METRIC_EXPORT_INTERVAL", "OTEL_METRIC_EXPORT_TIMEOUT")
	}
	if slices.Contains(metrics, "prometheus") {
		port := e.check("OTEL_EXPORTER_PROMETHEUS_PORT", "a port", func(text string) bool {
			n, err := strconv.ParseUint(text, 10, 16)
			return err == nil && n > 0
		})
		prometheus = net.JoinHostPort(cmp.Or(strings.Trim(os.Getenv("OTEL_EXPORTER_PROMETHEUS_HOST"), "[]"), "localhost"), cmp.Or(port, "9464"))
	}
	return c, prometheus, errors.Join(e.problems...)
}

// An environment reads variables, of which an empty one is unset, and notes what is wrong.
type environment struct{ problems []error }

// refuse does not quote the value, as an endpoint or a header may hold a password.
func (e *environment) refuse(name, want string) {
	problem := fmt.Errorf("%s: want %s", name, want)
	if !slices.ContainsFunc(e.problems, func(old error) bool { return old.Error() == problem.Error() }) {
		e.problems = append(e.problems, problem)
	}
}

func (e *environment) check(name, want string, ok func(string) bool) string {
	text := strings.TrimSpace(os.Getenv(name))
	if text != "" && !ok(text) {
		e.refuse(name, want)
	}
	return text
}

func (e *environment) choice(name string, words ...string) string {
	return strings.ToLower(e.check(name, either(words), func(text string) bool { return slices.Contains(words, strings.ToLower(text)) }))
}

// choices is choice for a list.
func (e *environment) choices(name string, words ...string) (chosen []string) {
	e.check(name, either(words), func(text string) bool {
		chosen = strings.Split(strings.ToLower(strings.ReplaceAll(text, " ", "")), ",")
		return !slices.ContainsFunc(chosen, func(word string) bool { return !slices.Contains(words, word) })
	})
	return chosen
}

func either(words []string) string {
	if last := len(words) - 1; last > 0 {
		return strings.Join(words[:last], ", ") + " or " + words[last]
	}
	return words[0]
}

func (e *environment) positive(names ...string) {
	for _, name := range names {
		e.check(name, "a whole number above 0, with no unit (times are in milliseconds)", func(text string) bool {
			n, err := strconv.Atoi(text)
			return err == nil && n > 0
		})
	}
}

func (e *environment) pairs(name string) {
	e.check(name, "KEY=VALUE,KEY=VALUE, with percent-encoded values", func(text string) bool {
		return !slices.ContainsFunc(strings.Split(text, ","), func(pair string) bool {
			key, value, ok := strings.Cut(pair, "=")
			_, err := url.PathUnescape(value)
			return !ok || err != nil || strings.TrimSpace(key) == "" || strings.ContainsAny(strings.TrimSpace(key), " :")
		})
	})
}

// exporters returns those of a signal. The standard's default is OTLP to localhost, but here
// it takes an endpoint to imply OTLP: nothing is sent unless somebody has asked.
func (e *environment) exporters(signal string, words ...string) []string {
	name := "OTEL_" + signal + "_EXPORTER"
	chosen := e.choices(name, words...)
	if slices.Contains(chosen, "none") && len(chosen) > 1 {
		e.refuse(name, "none alone, or not at all")
	}
	if chosen == nil && strings.TrimSpace(os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")+os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_ENDPOINT")) != "" {
		return []string{"otlp"}
	}
	return chosen
}

// otlp checks the variables of a signal's exporter, and returns its protocol.
func (e *environment) otlp(signal string) Protocol {
	protocol := HTTP
	for _, prefix := range []string{"OTEL_EXPORTER_OTLP_", "OTEL_EXPORTER_OTLP_" + signal + "_"} {
		protocol = cmp.Or(Protocol(e.choice(prefix+"PROTOCOL", string(GRPC), string(HTTP))), protocol)
		e.check(prefix+"ENDPOINT", "a URL that starts with http:// or https://, for gRPC too", func(text string) bool {
			u, err := url.Parse(text)
			return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
		})
		e.pairs(prefix + "HEADERS")
		e.positive(prefix + "TIMEOUT")
		e.choice(prefix+"COMPRESSION", "gzip", "none")
		e.choice(prefix+"INSECURE", "true", "false")
		for _, file := range []string{"CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"} {
			e.check(prefix+file, "the path of a PEM file that can be read", func(path string) bool {
				text, err := os.ReadFile(path)
				return err == nil && strings.Contains(string(text), "-----BEGIN ")
			})
		}
	}
	return protocol
}
