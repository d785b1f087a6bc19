package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/hostname"
)

// certificateLife is long enough that nothing wants to renew.
const certificateLife = 90 * 24 * time.Hour

// A domain is a name with its own key, and a certificate under an intermediate.
type domain struct {
	Name   string
	Bundle certs.Bundle
	// Number is its place in its fleet.
	Number int
}

// numberedDomains returns n names in a seeded random order.
func numberedDomains(n int) []string {
	names := make([]string, n)
	for i, number := range rand.New(rand.NewPCG(1, 1)).Perm(n) {
		names[i] = fmt.Sprintf("www.customer-%d.test", number)
	}
	return names
}

// A fleet is a list of domains. It has no pointer for each, so that a million of them
// are nothing to the garbage collector of the process that times the visits.
type fleet struct {
	intermediates [][]byte
	slots         []slot
}

type slot struct {
	nameEnd, leafEnd, keyEnd uint16
	bytes                    [1018]byte
}

func (r *rig) newFleet(ctx context.Context, names []string) (*fleet, error) {
	r.say("making %d keys and certificates", len(names))
	ca, err := certs.NewCA("Load test", time.Now())
	if err != nil {
		return nil, err
	}
	f := &fleet{intermediates: [][]byte{ca.Intermediate}, slots: make([]slot, len(names))}
	cores := runtime.GOMAXPROCS(0)
	return f, each(ctx, cores, cores, func(ctx context.Context, first int) error {
		for i := first; i < len(names) && ctx.Err() == nil; i += cores {
			b, err := ca.Issue(time.Now(), certificateLife, hostname.MustParse(names[i]))
			if err != nil {
				return err
			}
			s := &f.slots[i]
			s.nameEnd = uint16(copy(s.bytes[:], names[i]))
			s.leafEnd = s.nameEnd + uint16(copy(s.bytes[s.nameEnd:], b.Leaf))
			s.keyEnd = s.leafEnd + uint16(copy(s.bytes[s.leafEnd:], b.Key))
			if int(s.keyEnd) == len(s.bytes) {
				return fmt.Errorf("the certificate of %s is too large to keep", names[i])
			}
		}
		return nil
	})
}

func (f *fleet) at(i int) domain {
	s := &f.slots[i]
	bundle := certs.Bundle{Leaf: s.bytes[s.nameEnd:s.leafEnd], Intermediates: f.intermediates, Key: s.bytes[s.leafEnd:s.keyEnd]}
	return domain{Name: string(s.bytes[:s.nameEnd]), Bundle: bundle, Number: i}
}

func (f *fleet) slice(first, end int) []domain {
	domains := make([]domain, end-first)
	for i := range domains {
		domains[i] = f.at(first + i)
	}
	return domains
}
