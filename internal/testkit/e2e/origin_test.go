package e2e

import (
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"

	"github.com/shingle-proxy/shingle/internal/certs/certstest"
)

// An origin answers with its label, and tells in headers what it was sent. At /ws it
// echoes a WebSocket. It speaks HTTP/1.1 and HTTP/2, and does what a request's header
// Do-LABEL says: "hang", "hang up" or a status.
type origin struct {
	*httptest.Server
	label    string
	requests atomic.Int64
	// draining has each response close its connection.
	draining atomic.Bool
	// began receives, if it can, when a request arrives and before its body is read.
	began chan struct{}
}

func newOrigin(t *testing.T, label string, certificates ...certstest.Pair) *origin {
	t.Helper()
	o := &origin{label: label, began: make(chan struct{}, 1)}
	o.Server = httptest.NewUnstartedServer(o)
	o.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	o.Config.Protocols = new(http.Protocols)
	o.Config.Protocols.SetHTTP1(true)
	o.Config.Protocols.SetHTTP2(true)
	o.Config.Protocols.SetUnencryptedHTTP2(true)
	if len(certificates) == 0 {
		o.Start()
	} else {
		o.TLS = &tls.Config{NextProtos: []string{http2, http1}}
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
	if o.draining.Load() {
		w.Header().Set("Connection", "close")
	}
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
	switch task := r.Header.Get("Do-" + o.label); task {
	case "":
	case "hang":
		<-r.Context().Done()
		return
	case "hang up":
		panic(http.ErrAbortHandler)
	default:
		status, _ := strconv.Atoi(task)
		w.WriteHeader(status)
		return
	}
	for name, values := range r.Header {
		w.Header()["Got-"+name] = values
	}
	w.Header().Set("Saw-Target", r.RequestURI)
	w.Header().Set("Saw-Version", r.Proto)
	w.Header().Set("Saw-Body", fmt.Sprintf("%x", body.Sum(nil)))
	w.Header().Set("Saw-Host", r.Host)
	w.Header().Set("Saw-Proto", r.Header.Get("X-Forwarded-Proto"))
	if r.TLS != nil {
		w.Header().Set("Saw-Sni", r.TLS.ServerName)
	}
	fmt.Fprint(w, o.label)
}

// serveRaw returns a loopback address whose connections each go to serve, until the test ends.
func serveRaw(t *testing.T, serve func(net.Conn)) string {
	t.Helper()
	l := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go serve(conn)
		}
	}()
	return l.Addr().String()
}
