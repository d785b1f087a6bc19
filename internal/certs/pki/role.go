// Package pki secures the connections between shards, routers and Envoys with mutual
// TLS, and makes the certificates for a deployment that has no CA of its own.
//
// A peer is known by its [Role] and not by its address, which may change at any time.
package pki

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Role is what the holder of a certificate may act as. Its value is the DNS name that
// says so among the certificate's alternative names, where any CA can put it.
type Role string

// A certificate has exactly one of these.
const (
	Shard  Role = "shard.shingle"
	Router Role = "router.shingle"
	Envoy  Role = "envoy.shingle"
)

var roles = []Role{Shard, Router, Envoy}

// folder is where [Issue] puts the role's files.
func (r Role) folder() string { return strings.TrimSuffix(string(r), ".shingle") }

// roleOf compares whole names, as x509's own check would take a wildcard for every role.
func roleOf(cert *x509.Certificate) (Role, error) {
	found := slices.DeleteFunc(slices.Clone(roles), func(r Role) bool { return !slices.Contains(cert.DNSNames, string(r)) })
	switch len(found) {
	case 0:
		return "", errors.New("the certificate has no role; it needs the DNS name " + join(roles, " or "))
	case 1:
		return found[0], nil
	}
	return "", fmt.Errorf("the certificate is for %s, but may have only one role", join(found, " and "))
}

func join(list []Role, word string) string {
	names := make([]string, len(list))
	for i, r := range list {
		names[i] = string(r)
	}
	return strings.Join(names, word)
}

// usages are the ends of a connection that the role takes. An Envoy only ever dials.
func (r Role) usages() []x509.ExtKeyUsage {
	if r == Envoy {
		return []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	}
	return []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth}
}
