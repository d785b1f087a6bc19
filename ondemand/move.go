package ondemand

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// Ending a stream costs an Envoy no request. It keeps what it holds, goes to the next of
// its servers, and asks there for any name that it was waiting for.

const (
	// A drain ends a stream every drainStep, or faster if it would outlast drainLimit.
	drainStep  = 50 * time.Millisecond
	drainLimit = 5 * time.Second
)

var (
	errLoading  = status.Error(codes.Unavailable, "Shingle is still loading its records")
	errStopping = status.Error(codes.Unavailable, "this server is stopping")
	errCrowded  = status.Error(codes.Unavailable, "other servers have fewer Envoys")
)

func (s *Server) connected() []*conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.conns))
}

// List returns the connected Envoys, in order of id. One that has gone silent has no instance.
func (s *Server) List() (envoys []*shinglev1.Envoy) {
	for _, c := range s.connected() {
		envoy := c.describe()
		envoy.Instance = c.presentInstance()
		envoys = append(envoys, envoy)
	}
	slices.SortFunc(envoys, func(a, b *shinglev1.Envoy) int { return strings.Compare(a.GetId(), b.GetId()) })
	return envoys
}

// Shed sends up to n Envoys elsewhere, of those that know of other servers, and says how many.
func (s *Server) Shed(n int) (shed int) {
	for _, c := range s.connected() {
		if c.movable && shed < n {
			c.end(errCrowded)
			shed++
		}
	}
	return shed
}

// Drain turns new Envoys away, and sends off those that are here a few at a time, so that
// the servers that remain are not met by all at once. It is called once.
func (s *Server) Drain(ctx context.Context) {
	defer close(s.drained)
	s.mu.Lock()
	s.draining = true
	s.mu.Unlock()
	conns := s.connected()
	for _, c := range conns {
		c.end(errStopping)
		select {
		case <-time.After(min(drainStep, drainLimit/time.Duration(len(conns)))):
		case <-ctx.Done():
		}
	}
}
