package node

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/shingle-proxy/shingle/internal/util/wake"
)

// health answers /healthz with 200 from when Envoys are let in and routers have arrived, until leaving is closed.
// Being stale does not fail it: a process is needed most when all behind it is down.
// Both that and /livez fail while a part of the process is stuck.
func (f *front) health(leaving <-chan struct{}) http.Handler {
	type health struct {
		Ready   bool `json:"ready"`
		Leaving bool `json:"leaving"`
		Stale   bool `json:"stale"`
		Envoys  int  `json:"envoys"`
	}
	arrived := f.routersArrived()
	stuck := func(w http.ResponseWriter) bool {
		parts := f.Liveness.Stuck()
		if len(parts) > 0 {
			http.Error(w, "stuck: "+strings.Join(parts, ", "), http.StatusServiceUnavailable)
		}
		return len(parts) > 0
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if stuck(w) {
			return
		}
		h := health{Leaving: wake.Closed(leaving), Stale: f.shards.Stale(), Envoys: len(f.xds.List())}
		h.Ready = wake.Closed(f.ready) && !h.Leaving && arrived()
		w.Header().Set("Content-Type", "application/json")
		if !h.Ready {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_ = json.NewEncoder(w).Encode(h) // it fails only if the caller has gone
	})
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) {
		if !stuck(w) {
			fmt.Fprintln(w, "ok")
		}
	})
	return mux
}
