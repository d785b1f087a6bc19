package cli

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"
	"time"
)

const (
	barWidth  = 24
	eraseLine = "\r\x1b[K"
)

// A progress is standard error with a bar on its last line, if it is a terminal. Goroutines
// may write whole lines to it.
type progress struct {
	w        io.Writer
	terminal bool
	total    int64 // bytes, or 0 if that is not known
	start    time.Time

	mu  sync.Mutex
	bar string // as it is shown
}

// showProgress takes over c's standard error.
func (c *client) showProgress(total int64) *progress {
	p := &progress{w: c.env.Stderr, total: total, start: time.Now()}
	p.terminal = modeOf(p.w)&fs.ModeCharDevice != 0 && c.env.Getenv("TERM") != "dumb"
	c.env.Stderr = p
	return p
}

// modeOf returns the mode of the file that w is, or else [fs.ModeIrregular].
func modeOf(w io.Writer) fs.FileMode {
	if file, ok := w.(*os.File); ok {
		if info, err := file.Stat(); err == nil {
			return info.Mode()
		}
	}
	return fs.ModeIrregular
}

func (p *progress) Write(line []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar == "" {
		return p.w.Write(line)
	}
	_, err := fmt.Fprintf(p.w, "%s%s%s", eraseLine, line, p.bar)
	return len(line), err
}

// Progress redraws the bar.
func (p *progress) Progress(rows int, bytes int64) {
	p.draw(drawBar(rows, bytes, p.total, time.Since(p.start)))
}

func (p *progress) end() { p.draw("") }

func (p *progress) draw(bar string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.terminal && bar != p.bar {
		p.bar = bar
		fmt.Fprint(p.w, eraseLine, bar)
	}
}

func drawBar(rows int, bytes, total int64, elapsed time.Duration) string {
	text := fmt.Sprintf("%d rows, %.0f/s", rows, float64(rows)/max(elapsed, time.Millisecond).Seconds())
	if total == 0 || bytes == 0 {
		return text
	}
	share := min(float64(bytes)/float64(total), 1)
	left := time.Duration(float64(elapsed) * (1 - share) / share).Round(time.Second)
	return fmt.Sprintf("[%-*s] %3d%%  %s, %s left", barWidth, strings.Repeat("=", int(share*barWidth)), int(share*100), text, left)
}
