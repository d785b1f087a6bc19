package backupfile

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/shingle-proxy/shingle/internal/util/wholefile"
)

// Save has write make a backup, which appears at path only if it succeeds. It replaces an
// earlier backup or an empty file, but nothing else: a slip must not cost the key file.
func Save(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		old, err := os.Open(path)
		if err != nil {
			return err
		}
		defer old.Close()
		if start, _ := io.ReadAll(io.LimitReader(old, int64(len(magic)))); string(start) != magic {
			return fmt.Errorf("%s exists and is not a backup, so it is not replaced", path)
		}
	}
	return wholefile.Write(path, write)
}

// Open opens a backup that is to be read twice. The path "-" stands for stdin. That, or a
// pipe, is first copied to a temporary file, which has no name.
func Open(path string, stdin io.Reader) (io.ReadSeekCloser, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		if info, err := file.Stat(); err != nil || info.Mode()&os.ModeNamedPipe == 0 {
			return file, nil // a read will say what is wrong
		}
		defer file.Close()
		stdin = file
	}
	spool, err := os.CreateTemp("", "shingle-backup")
	if err != nil {
		return nil, fmt.Errorf("keep the backup in $TMPDIR while it is checked: %w", err)
	}
	if err = os.Remove(spool.Name()); err == nil {
		_, err = io.Copy(spool, stdin)
	}
	if err == nil {
		_, err = spool.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, fmt.Errorf("keep the backup in $TMPDIR while it is checked: %w", errors.Join(err, spool.Close()))
	}
	return spool, nil
}
