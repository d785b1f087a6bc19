package standalone

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc"
	"github.com/shingle-proxy/shingle/internal/util/reexec"
	"github.com/shingle-proxy/shingle/internal/util/unixsocket"
)

const handoverVariable = "_SHINGLE_HANDOVER"

// A handover is what a program that reloads leaves to the one that replaces it, in the same
// process. That may be a later release, so fields may only be added.
type handover struct {
	// Bound has the addresses with the ports that they got.
	Bound addresses
	// The lock on the data folder is never let go, and calls to the API wait in its socket.
	Lock, API, Caller reexec.FD
	Envoys            envoyproc.Bequest
}

// ownPath returns where this program was started from. Links are not followed, since an
// upgrade may point one elsewhere.
func ownPath() (string, error) {
	path, err := exec.LookPath(os.Args[0])
	if err != nil {
		return os.Executable()
	}
	return filepath.Abs(path)
}

// prepareHandover keeps open what stopping the shard would close.
func (d *deployment) prepareHandover(caller syscall.Conn) (*handover, error) {
	h := &handover{Bound: d.addresses()}
	var errs [3]error
	h.Lock, errs[0] = reexec.Keep(d.dir.lock)
	h.API, errs[1] = reexec.Keep(d.api.(syscall.Conn))
	h.Caller, errs[2] = reexec.Keep(caller)
	return h, errors.Join(errs[:]...)
}

// handOver replaces this program, whose shard and etcd have stopped. It returns only if it fails.
func (d *deployment) handOver(h *handover) (err error) {
	h.Envoys, err = d.lineage.Bequeath()
	if err != nil {
		return err
	}
	text, err := json.Marshal(h)
	if err != nil {
		return err
	}
	if err := os.Setenv(handoverVariable, string(text)); err != nil {
		return err
	}
	return reexec.Exec(d.program)
}

// inherit takes the place of locking the data folder and listening, after a handover.
func (d *deployment) inherit(text string) (err error) {
	var h handover
	if err := errors.Join(json.Unmarshal([]byte(text), &h), os.Unsetenv(handoverVariable)); err != nil {
		return fmt.Errorf("read %s: %w", handoverVariable, err)
	}
	d.dir.lock, d.caller = h.Lock.Take(), h.Caller.Take()
	d.dir.root, err = filepath.Abs(d.Dir)
	if err != nil {
		return err
	}
	d.API.AddrPort, d.XDS.AddrPort, d.Admin.AddrPort = h.Bound.API, h.Bound.XDS, h.Bound.Admin
	d.HTTPS.AddrPort, d.HTTP.AddrPort, d.Health.AddrPort = h.Bound.HTTPS, h.Bound.HTTP, h.Bound.Health
	d.lineage.Inherit(h.Envoys, d.Admin.AddrPort, d.adminSocket(), d.Shard.Log)

	for _, socket := range []string{etcdSocket, xdsSocket, reloadSocket} { // Envoy's are still in use
		os.Remove(d.dir.path(socket))
	}
	d.apiCert, err = loadAPICert(d.APICert, d.Shard.Log)
	if err != nil {
		return err
	}
	api := h.API.Take()
	defer api.Close()
	d.api, err = net.FileListener(api)
	if err != nil {
		return err
	}
	d.Shard.API = d.apiCert.secure(d.api)
	d.Shard.XDS, err = unixsocket.Listen(d.dir.path(xdsSocket))
	return err
}
