package envoyproc

import (
	"io"
	"strings"
	"sync"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

const (
	tailBytes = 16 << 10
	tailLines = 15
)

// A logTail remembers the end of a process's output, for errors. The zero
// logTail is ready to use.
type logTail struct {
	copyTo io.Writer // gets all of the output; may be nil

	mu   sync.Mutex
	tail []byte
}

// Write never fails, since Envoy must not lose its output pipe to a broken log.
func (l *logTail) Write(b []byte) (int, error) {
	if l.copyTo != nil {
		_, _ = l.copyTo.Write(b)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tail = append(l.tail, b...)
	l.tail = l.tail[max(0, len(l.tail)-tailBytes):]
	return len(b), nil
}

func (l *logTail) text() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.TrimSpace(string(l.tail))
}

// quote returns the last lines as a clause to end an error with, or "". They
// are scrubbed, as Envoy repeats configuration that it rejects.
func (l *logTail) quote() string {
	text := l.text()
	if text == "" {
		return ""
	}
	lines := strings.Split(text, "\n")
	lines = lines[max(0, len(lines)-tailLines):]
	for i, line := range lines {
		lines[i] = textutil.Scrub(line)
	}
	return "; its log ends:\n\t" + strings.Join(lines, "\n\t")
}
