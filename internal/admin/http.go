package admin

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/api"
	"github.com/shingle-proxy/shingle/internal/admin/limit"
	"github.com/shingle-proxy/shingle/internal/admin/rest"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

func (s *server) healthz(w http.ResponseWriter, _ *http.Request) {
	switch {
	case wake.Closed(s.Leaving):
		http.Error(w, "leaving", http.StatusServiceUnavailable)
	case wake.Closed(s.Ready):
		fmt.Fprintln(w, "ok")
	default:
		http.Error(w, "not ready", http.StatusServiceUnavailable)
	}
}

func (s *server) restHandler(conn *rest.Conn) (http.Handler, error) {
	routes, err := rest.Handler(s.running, conn)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("/", s.arrive(takeInREST(routes)))
	if s.Console != nil {
		mux.Handle("/console/", s.Console(s.dialer(conn)))
	}
	mux.HandleFunc("GET /healthz", s.healthz)
	mux.HandleFunc("GET /openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = io.WriteString(w, api.OpenAPI)
	})
	return mux, nil
}

// httpServer tells the two forms apart request by request, as one HTTP/2
// connection from a proxy may carry both.
func (s *server) httpServer(open, rpc, routes http.Handler) *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if limit.Follows(r) {
				w = endless{w}
			}
			switch {
			case r.ProtoMajor != 2 || !strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc"):
				routes.ServeHTTP(w, r)
			case public(r.URL.Path):
				open.ServeHTTP(w, r)
			default:
				rpc.ServeHTTP(w, r)
			}
		}),
		Protocols:         &protocols,
		MaxHeaderBytes:    64 << 10,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		WriteTimeout:      maxWait + time.Minute,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
	}
}

// An endless is a response that may go on for as long as it is being read.
type endless struct{ http.ResponseWriter }

// Write reports no failure, which the gateway would log as an error of ours. One ends the
// request's context, and with that the stream.
func (w endless) Write(p []byte) (int, error) {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(stallTimeout))
	_, _ = w.ResponseWriter.Write(p)
	return len(p), nil
}

// Flush is what gRPC requires.
func (w endless) Flush() { _ = http.NewResponseController(w.ResponseWriter).Flush() }
