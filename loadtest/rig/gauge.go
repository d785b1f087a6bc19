package rig

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

// Percentile is by nearest rank, and zero if there are no values.
func Percentile[T cmp.Ordered](values []T, percent int) (value T) {
	if len(values) == 0 {
		return value
	}
	return slices.Sorted(slices.Values(values))[(len(values)*percent+99)/100-1]
}

// Milliseconds keeps the fraction.
func Milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// ResidentMiB returns all of a process that is in memory.
func ResidentMiB(ctx context.Context, pid int) (float64, error) { return processMiB(ctx, pid, "VmRSS") }

// AnonymousMiB leaves out mapped files, such as a shard's copy, which the kernel can take back.
func AnonymousMiB(ctx context.Context, pid int) (float64, error) {
	return processMiB(ctx, pid, "RssAnon")
}

// processMiB reads a field of a process's status. Off Linux, it gives all that is resident.
func processMiB(ctx context.Context, pid int, field string) (float64, error) {
	var text []byte
	var err error
	if runtime.GOOS == "linux" {
		text, err = os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		text = bytes.TrimPrefix(regexp.MustCompile(field+`:\s*\d+`).Find(text), []byte(field+":"))
	} else {
		text, err = exec.CommandContext(ctx, "ps", "-o", "rss=", "-p", strconv.Itoa(pid)).Output()
	}
	kib, parseErr := strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
	if err := cmp.Or(err, parseErr); err != nil {
		return 0, fmt.Errorf("read the memory of process %d: %w", pid, err)
	}
	return kib / (1 << 10), nil
}

// HeapMiB returns what Envoy says that it has allocated and not freed.
func HeapMiB(ctx context.Context, e *harness.Envoy) (float64, error) {
	page, err := e.Admin(ctx, "/memory")
	if err != nil {
		return 0, err
	}
	var memory struct {
		Allocated float64 `json:"allocated,string"`
	}
	err = json.Unmarshal([]byte(page), &memory)
	return memory.Allocated / (1 << 20), err
}

// CPU returns the time for which a process's threads have run. It works only on Linux.
func CPU(pid int) (total time.Duration, err error) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid)) // the pattern is sound
	if len(threads) == 0 {
		return 0, fmt.Errorf("read the CPU time of process %d: %w", pid, errors.ErrUnsupported)
	}
	for _, thread := range threads {
		var ran time.Duration
		text, _ := os.ReadFile(thread) // a thread that has just ended counts for nothing
		_, _ = fmt.Sscan(string(text), &ran)
		total += ran
	}
	return total, nil
}
