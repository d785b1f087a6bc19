package main

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"github.com/shingle-proxy/shingle/internal/etcdembed"
	"github.com/shingle-proxy/shingle/internal/harness"
)

// childEnv names a child's file, and makes this program that child.
const (
	childEnv   = "LOADTEST_CHILD"
	childReady = "child ready"
)

// A child is a server that runs as a process of its own, as Shingle does, so that it shares
// no garbage collector with the visitors. One field is set.
type child struct {
	Etcd         *etcdConfig
	Floor, Eager *baselineConfig
}

type etcdConfig struct {
	Dir  string
	Addr netip.AddrPort
}

// A baselineConfig is what an xDS server that is compared with Shingle has to serve.
type baselineConfig struct {
	// Control takes the orders that stand in for Shingle's admin API.
	XDS, Control netip.AddrPort
	Tenancy      tenancy
	Tables       int
	Domains      []domain
	// Later are the domains that an order may add.
	Later []domain
}

func (r *rig) startChild(ctx context.Context, c child) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	file, err := os.CreateTemp(r.dir, "child")
	if err != nil {
		return err
	}
	if err := errors.Join(gob.NewEncoder(file).Encode(c), file.Close()); err != nil {
		return err
	}
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), childEnv+"="+file.Name())
	p, err := harness.Start(cmd)
	if err != nil {
		return err
	}
	r.later(p.Kill)
	return p.Await(ctx, childReady, 1)
}

func runChild(ctx context.Context, path string, stdout io.Writer) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var c child
	if err := gob.NewDecoder(file).Decode(&c); err != nil {
		return err
	}
	switch {
	case c.Etcd != nil:
		err = c.Etcd.serve(ctx)
	case c.Floor != nil:
		f := newEditableFloor(c.Floor)
		err = c.Floor.serve(f, f.orders())
	default:
		e := newEager(ctx, c.Eager)
		err = c.Eager.serve(e, e.orders())
	}
	if err != nil {
		return err
	}
	fmt.Fprintln(stdout, childReady)
	<-ctx.Done()
	return nil
}

func (c *etcdConfig) serve(ctx context.Context) error {
	l, err := net.Listen("tcp", c.Addr.String())
	if err != nil {
		return err
	}
	etcd, err := etcdembed.Start(ctx, etcdembed.Config{Dir: c.Dir})
	if err != nil {
		return err
	}
	etcd.Serve(l)
	return nil
}

// An order is a change that a baseline is told to make, with one argument.
type order func(ctx context.Context, argument string) error

// serve serves in the background until the process ends.
func (c *baselineConfig) serve(ads discoveryv3.AggregatedDiscoveryServiceServer, orders map[string]order) error {
	xds, err1 := net.Listen("tcp", c.XDS.String())
	control, err2 := net.Listen("tcp", c.Control.String())
	if err := cmp.Or(err1, err2); err != nil {
		return err
	}
	mux := http.NewServeMux()
	for name, obey := range orders {
		mux.HandleFunc("POST /"+name+"/{argument}", func(w http.ResponseWriter, req *http.Request) {
			if err := obey(req.Context(), req.PathValue("argument")); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			}
		})
	}
	// If either fails, so does what is sent to it.
	go func() { _ = newXDSServer(ads).Serve(xds) }()
	go func() { _ = http.Serve(control, mux) }()
	return nil
}

// tell gives the baseline an order, and returns once it has been carried out.
func (c *baselineConfig) tell(ctx context.Context, order, argument string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, fmt.Sprintf("http://%s/%s/%s", c.Control, order, argument), nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s %s: %s", order, argument, body)
	}
	return err
}
