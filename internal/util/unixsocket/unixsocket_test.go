package unixsocket_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/util/unixsocket"
)

func TestAPathMayBeLongerThanAnAddress(t *testing.T) {
	path := filepath.Join(t.TempDir(), strings.Repeat("long", 40), "socket")
	if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	l, err := unixsocket.Listen(path)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	if info, err := os.Lstat(path); err != nil || info.Mode()&os.ModeSocket == 0 {
		t.Fatalf("the socket is not at its path: %v", err)
	}
	conn, err := unixsocket.Dial(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
}
