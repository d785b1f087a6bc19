// Package unixsocket listens at and dials Unix sockets, however long their paths are.
package unixsocket

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
)

// maxPath is what macOS allows. Linux has 107 bytes.
const maxPath = 103

// Listen listens at an absolute path. The socket's file is left when it is closed.
func Listen(path string) (net.Listener, error) {
	l, err := byShortPath(path, func(short string) (*net.UnixListener, error) {
		return net.ListenUnix("unix", &net.UnixAddr{Name: short})
	})
	if err != nil {
		return nil, fmt.Errorf("listen at %s: %w", path, err)
	}
	l.SetUnlinkOnClose(false)
	return l, nil
}

// Dial connects to an absolute path.
func Dial(ctx context.Context, path string) (net.Conn, error) {
	return byShortPath(path, func(short string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", short) })
}

// byShortPath calls use with a path to the same file that fits in a socket's address. One
// that is too long goes through a link, for the time of the call.
func byShortPath[T any](path string, use func(short string) (T, error)) (none T, err error) {
	if len(path) <= maxPath {
		return use(path)
	}
	scratch, err := os.MkdirTemp("/tmp", "shingle") // $TMPDIR may be long too
	if err != nil {
		return none, err
	}
	defer os.RemoveAll(scratch)
	link := filepath.Join(scratch, "dir")
	if err := os.Symlink(filepath.Dir(path), link); err != nil {
		return none, err
	}
	return use(filepath.Join(link, filepath.Base(path)))
}
