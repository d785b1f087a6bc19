package transfer

import (
	"cmp"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/shingle-proxy/shingle/internal/util/wholefile"
)

// SecretMode is that of a file with private keys.
const SecretMode fs.FileMode = 0o600

// WriteFile replaces the file at path with what write writes, unless that fails, so that half an
// export never passes for a whole one. If secret, nobody else can read it at any time.
func WriteFile(path string, secret bool, write func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	mode := fs.FileMode(0o666)
	switch info, err := os.Stat(path); {
	case err == nil && !info.Mode().IsRegular(): // such as a pipe
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return cmp.Or(write(file), file.Close())
	case secret:
		mode = SecretMode
	case err == nil:
		mode = info.Mode().Perm()
	}
	return wholefile.Replace(path, mode, func(file *os.File) error { return write(file) })
}
