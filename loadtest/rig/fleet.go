package rig

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// certificateLife is long enough that nothing wants to renew.
const certificateLife = 90 * 24 * time.Hour

// A Domain is a name with a key, and a certificate whose chain is as long as Let's Encrypt's.
type Domain struct {
	Name   string
	Bundle certs.Bundle
	// Number is its place in its fleet.
	Number int
	// Lends says that it is a shared wildcard, and Borrows that its Bundle is that of one.
	Lends, Borrows bool
}

// NumberedDomains returns n names in a seeded random order.
func NumberedDomains(n int) []string {
	names := make([]string, n)
	for i, number := range rand.New(rand.NewPCG(1, 1)).Perm(n) {
		names[i] = fmt.Sprintf("www.customer-%d.test", number)
	}
	return names
}

// A Fleet is a list of domains. It has no pointer for each, so that a million of them
// are nothing to the garbage collector of the process that times the visits.
type Fleet struct {
	intermediates [][]byte
	slots         []slot
}

type slot struct {
	nameEnd, leafEnd, keyEnd uint16
	bytes                    [1018]byte
}

// BlankFleet returns n domains that have nothing but their numbers.
func BlankFleet(n int) *Fleet { return &Fleet{slots: make([]slot, n)} }

// NewFleet makes a key and a certificate for each name.
func (r *Rig) NewFleet(ctx context.Context, names []string) (*Fleet, error) {
	r.Say("making %d keys and certificates", len(names))
	ca, err := certs.NewCA("Load test", time.Now())
	if err != nil {
		return nil, err
	}
	f := BlankFleet(len(names))
	f.intermediates, err = longChain(ca)
	if err != nil {
		return nil, err
	}
	cores := runtime.GOMAXPROCS(0)
	return f, Each(ctx, cores, cores, func(ctx context.Context, first int) error {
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

// At returns the domain with this number.
func (f *Fleet) At(i int) Domain {
	s := &f.slots[i]
	bundle := certs.Bundle{Leaf: s.bytes[s.nameEnd:s.leafEnd], Intermediates: f.intermediates, Key: s.bytes[s.leafEnd:s.keyEnd]}
	return Domain{Name: string(s.bytes[:s.nameEnd]), Bundle: bundle, Number: i}
}

// Slice returns the domains from first up to end.
func (f *Fleet) Slice(first, end int) []Domain {
	domains := make([]Domain, end-first)
	for i := range domains {
		domains[i] = f.At(first + i)
	}
	return domains
}
