package standalone

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/shingle-proxy/shingle/internal/traffic"
	"github.com/shingle-proxy/shingle/internal/traffic/ledger"
	"github.com/shingle-proxy/shingle/internal/util/wholefile"
)

func openLedger(dir string) (*ledger.Ledger, error) {
	if err := os.MkdirAll(filepath.Join(dir, usageDir), 0o700); err != nil {
		return nil, err
	}
	return ledger.SQLite(filepath.Join(dir, usageFile))
}

// storeLastReading stores the counters of an Envoy that is about to stop, and would not send them again.
func (d *deployment) storeLastReading(ctx context.Context, stats map[string]float64) error {
	if r, ok := traffic.NewReading(d.Name, time.Now(), maps.All(stats)); ok {
		return d.Shard.Ledger.AddReading(ctx, r)
	}
	return nil
}

// BackUpUsage writes a data folder's traffic figures to a file, while they go on being used. It reports whether there are any.
func BackUpUsage(ctx context.Context, dir, path string) (bool, error) {
	if _, err := os.Stat(filepath.Join(dir, usageFile)); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	l, err := openLedger(dir)
	if err != nil {
		return false, err
	}
	defer l.Close()
	return true, wholefile.Replace(path, 0o600, func(draft *os.File) error { return l.CopyTo(ctx, draft.Name()) })
}

// RestoreUsage gives a data folder the figures in such a file, if there is one, and reports whether it has. Figures that the folder
// has already are newer, and stay: it then fails with [fs.ErrExist].
func RestoreUsage(dir, path string) (bool, error) {
	saved, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer saved.Close()
	if err := os.MkdirAll(filepath.Join(dir, usageDir), 0o700); err != nil {
		return false, err
	}
	draft, err := wholefile.NewDraft(filepath.Join(dir, usageFile), 0o600, func(file *os.File) error {
		_, err := io.Copy(file, saved)
		return err
	})
	if err != nil {
		return false, err
	}
	defer draft.Discard()
	err = draft.Create()
	return err == nil, err
}
