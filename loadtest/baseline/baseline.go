// Package baseline has the xDS servers that Shingle is compared with.
package baseline

import (
	"cmp"
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"github.com/shingle-proxy/shingle/loadtest/rig"
)

func init() { gob.Register(new(Config)) }

// A Config is what an xDS server that is compared with Shingle has to serve.
type Config struct {
	// Eager asks for the usual kind of control plane, and not the floor.
	Eager bool
	// Control takes the orders that stand in for Shingle's admin API.
	XDS, Control netip.AddrPort
	Tenancy      rig.Tenancy
	Tables       int
	Domains      []rig.Domain
	// Later are the domains that an order may add.
	Later []rig.Domain
}

// Serve serves in the background until the process ends.
func (c *Config) Serve(ctx context.Context) error {
	if c.Eager {
		e := newEager(ctx, c)
		return c.listen(e, e.orders())
	}
	f := newEditableFloor(c)
	return c.listen(f, f.orders())
}

// An order is a change that a baseline is told to make, with one argument.
type order func(ctx context.Context, argument string) error

func (c *Config) listen(ads discoveryv3.AggregatedDiscoveryServiceServer, orders map[string]order) error {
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
	go func() { _ = rig.NewXDSServer(ads).Serve(xds) }()
	go func() { _ = http.Serve(control, mux) }()
	return nil
}

// Tell gives the baseline an order, and returns once it has been carried out.
func (c *Config) Tell(ctx context.Context, order, argument string) error {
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
