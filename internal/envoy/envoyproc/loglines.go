package envoyproc

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"regexp"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// linePrefix is the time, thread and level with which Envoy starts a message.
var linePrefix = regexp.MustCompile(`^\[[^]]*\]\[\d+\]\[(\w+)\]`)

// LogTo returns a [Config.Log] that makes a record of each line, so that a log in JSON stays
// that. It is for one Envoy at a time.
func LogTo(log *slog.Logger) io.Writer { return &lineLogger{log: log} }

type lineLogger struct {
	log  *slog.Logger
	line []byte // so far, and no more than tailBytes of it
}

func (l *lineLogger) Write(b []byte) (int, error) {
	for part := range bytes.Lines(b) {
		l.line = append(l.line, part[:min(len(part), tailBytes-len(l.line))]...)
		if bytes.HasSuffix(part, []byte("\n")) {
			l.record(bytes.TrimSpace(l.line))
			l.line = l.line[:0]
		}
	}
	return len(b), nil
}

// record passes over the further lines of a message, which are where Envoy repeats
// configuration: a piece of a key cannot be told for one.
func (l *lineLogger) record(line []byte) {
	prefix := linePrefix.FindSubmatch(line)
	if prefix == nil {
		return
	}
	level := slog.LevelError
	switch {
	case bytes.HasSuffix(line, []byte("caught ENVOY_SIGTERM")): // from [Process.Stop]
		level = slog.LevelDebug
	case string(prefix[1]) == "warning":
		level = slog.LevelWarn
	}
	l.log.Log(context.Background(), level, "Envoy says", "text", textutil.Scrub(string(line[len(prefix[0]):])))
}
