package rig

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"

	"github.com/shingle-proxy/shingle/internal/node/etcdembed"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

// childEnv names a child's file, and makes this program that child.
const (
	childEnv   = "LOADTEST_CHILD"
	childReady = "child ready"
)

// A child is a server that runs as a process of its own, as Shingle does, so that it shares
// no garbage collector with the visitors. Its type must be registered with gob.
type child interface {
	// Serve starts serving in the background, until the process ends.
	Serve(context.Context) error
}

// StartChild returns once c serves. The wrapper, if there is one, is a command that runs it.
func (r *Rig) StartChild(ctx context.Context, c child, wrapper ...string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	file, err := os.CreateTemp(r.Dir, "child")
	if err != nil {
		return err
	}
	if err := errors.Join(gob.NewEncoder(file).Encode(&c), file.Close()); err != nil {
		return err
	}
	args := append(slices.Clip(wrapper), self)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = append(os.Environ(), childEnv+"="+file.Name())
	p, err := harness.Start(cmd)
	if err != nil {
		return err
	}
	r.Later(p.Kill)
	return p.Await(ctx, childReady, 1)
}

// IsChild reports whether this process was started as a child, and so must do nothing but RunChild.
func IsChild() bool { return os.Getenv(childEnv) != "" }

// RunChild serves until ctx ends.
func RunChild(ctx context.Context) error {
	file, err := os.Open(os.Getenv(childEnv))
	if err != nil {
		return err
	}
	defer file.Close()
	var c child
	if err := gob.NewDecoder(file).Decode(&c); err != nil {
		return err
	}
	if err := c.Serve(ctx); err != nil {
		return err
	}
	fmt.Fprintln(os.Stdout, childReady)
	<-ctx.Done()
	return nil
}

func init() { gob.Register(new(etcdChild)) }

type etcdChild struct {
	Dir  string
	Addr netip.AddrPort
}

func (c *etcdChild) Serve(ctx context.Context) error {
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
