package e2e

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"

	"github.com/shingle-proxy/shingle/internal/certs/certstest"
)

// An origin answers with its label, and tells in headers what it was sent. At /ws it
// echoes a WebSocket.
type origin struct {
	*httptest.Server
	label    string
	requests atomic.Int64
	// began receives, if it can, when a request arrives and before its body is read.
	began chan struct{}
}

func newOrigin(t *testing.T, label string, certificates ...certstest.Pair) *origin {
	t.Helper()
	o := &origin{label: label, began: make(chan struct{}, 1)}
	o.Server = httptest.NewUnstartedServer(o)
	o.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	if len(certificates) == 0 {
		o.Start()
	} else {
		o.TLS = new(tls.Config)
		for _, pair := range certificates {
			o.TLS.Certificates = append(o.TLS.Certificates, must(tls.X509KeyPair([]byte(pair.ChainPEM), []byte(pair.KeyPEM)))(t))
		}
		o.StartTLS()
	}
	t.Cleanup(o.Close)
	return o
}

func (o *origin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	o.requests.Add(1)
	select {
	case o.began <- struct{}{}:
	default:
	}
	if r.URL.Path == "/ws" {
		if conn, err := websocket.Accept(w, r, nil); err == nil {
			stream := websocket.NetConn(r.Context(), conn, websocket.MessageText)
			defer stream.Close()
			io.Copy(stream, stream) //nolint:errcheck // It ends when the visitor leaves.
		}
		return
	}
	body := sha256.New()
	if _, err := io.Copy(body, r.Body); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Saw-Body", fmt.Sprintf("%x", body.Sum(nil)))
	w.Header().Set("Saw-Host", r.Host)
	w.Header().Set("Saw-Proto", r.Header.Get("X-Forwarded-Proto"))
	if r.TLS != nil {
		w.Header().Set("Saw-Sni", r.TLS.ServerName)
	}
	fmt.Fprint(w, o.label)
}
