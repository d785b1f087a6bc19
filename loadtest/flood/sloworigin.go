package flood

import (
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

const slowPath = "/slow"

// A slowOrigin speaks TLS, and never answers a request for slowPath.
type slowOrigin struct {
	addr netip.AddrPort
	// rootsFile has the system's roots, which are what makes a cluster costly, and the origin's own.
	rootsFile string
	held      atomic.Int64
}

func startSlowOrigin(r *rig.Rig) (*slowOrigin, error) {
	roots, err := os.ReadFile(render.DefaultOriginRoots)
	if err != nil {
		return nil, err
	}
	o := &slowOrigin{rootsFile: filepath.Join(r.Dir, "roots.pem")}
	server := httptest.NewUnstartedServer(o)
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.StartTLS()
	r.Later(server.Close)
	o.addr = netip.MustParseAddrPort(server.Listener.Addr().String())
	roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})...)
	return o, os.WriteFile(o.rootsFile, roots, 0o600)
}

func (o *slowOrigin) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if req.URL.Path != slowPath {
		fmt.Fprint(w, req.Host)
		return
	}
	o.held.Add(1)
	defer o.held.Add(-1)
	<-req.Context().Done()
}
