package telemetry

import (
	"net/http"
	"net/http/pprof"
)

// Profiles returns a handler of Go's profiles, beneath /debug/pprof/. It leaves out the
// command line, which may hold a password.
func Profiles() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	return mux
}
