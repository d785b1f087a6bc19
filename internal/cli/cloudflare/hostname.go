// Package cloudflare reads saved pages of Cloudflare's list of custom hostnames,
// GET /zones/ZONE/custom_hostnames. Its fields and statuses are those of cloudflare-go v7, and of
// v0, which has metadata of any shape as Cloudflare's manual does.
package cloudflare

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Status is that of a hostname, and not of its certificate.
type Status string

// A Standing is what a status means for a migration.
type Standing int

const (
	// Unproved is a name that a customer has asked for, and is not known to own.
	Unproved Standing = iota
	// Live is a name that Cloudflare has validated.
	Live
	// Gone is a name that has left, or that Cloudflare refuses.
	Gone
)

// Standing returns Unproved for a status that Cloudflare does not explain, such as "provisioned".
func (s Status) Standing() Standing {
	switch s {
	case "active", "active_redeploying",
		"test_active", "test_active_apex": // served by SSL for SaaS v1, and validated for v2
		return Live
	case "moved", "pending_deletion", "deleted", "blocked", "pending_blocked", "test_blocked":
		return Gone
	}
	return Unproved
}

// A Place is where something starts in the saved files.
type Place struct {
	File string
	Line int
}

// A Hostname is one custom hostname.
type Hostname struct {
	Place
	Fields
	// Err says why it cannot be read.
	Err error
}

// Fields are what a migration needs of a custom hostname.
type Fields struct {
	ID, Name string
	Status   Status
	// Wildcard is set if it also stands for the names beneath Name.
	Wildcard bool
	// Origin is its custom origin server, if it does not use the zone's fallback origin.
	Origin, SNI string
	// Metadata is a JSON object, or empty.
	Metadata string
	// Settings lists the TLS settings that differ from an ordinary edge's, for a person.
	Settings string
	// Uploaded is set if its certificate is not one that Cloudflare got.
	Uploaded bool
}

// Names returns the name, and the wildcard beneath it if it has one.
func (f *Fields) Names() []string {
	if f.Wildcard && !strings.HasPrefix(f.Name, "*.") {
		return []string{f.Name, "*." + f.Name}
	}
	return []string{f.Name}
}

// ServerName returns the SNI that the custom origin is sent for one of the names.
func (f *Fields) ServerName(name string) string {
	switch {
	case f.SNI == "", strings.HasPrefix(name, "*."): // Cloudflare rewrites no SNI beneath a wildcard
		return f.Origin
	case f.SNI == ":request_host_header:":
		return name
	}
	return f.SNI
}

// knownMembers are those that are read, and then those that serve only Cloudflare's own validation.
var knownMembers = []string{
	"id", "hostname", "status", "ssl", "custom_origin_server", "custom_origin_sni", "custom_metadata",
	"created_at", "ownership_verification", "ownership_verification_http", "verification_errors",
}

// parseHostname reads a JSON object.
func parseHostname(object []byte) (Fields, error) {
	var h struct {
		ID       string          `json:"id"`
		Hostname string          `json:"hostname"`
		Status   Status          `json:"status"`
		Origin   string          `json:"custom_origin_server"`
		SNI      string          `json:"custom_origin_sni"`
		Metadata json.RawMessage `json:"custom_metadata"`
		SSL      struct {
			Wildcard   bool                       `json:"wildcard"`
			UploadedOn string                     `json:"uploaded_on"`
			CSR        string                     `json:"custom_csr_id"`
			Settings   map[string]json.RawMessage `json:"settings"`
		} `json:"ssl"`
	}
	err := json.Unmarshal(object, &h)
	f := Fields{
		ID: h.ID, Name: strings.TrimSpace(h.Hostname), Status: h.Status, Wildcard: h.SSL.Wildcard,
		Origin: strings.ToLower(strings.TrimSpace(h.Origin)), SNI: strings.ToLower(strings.TrimSpace(h.SNI)),
		Metadata: metadataObject(h.Metadata), Settings: unusual(h.SSL.Settings), Uploaded: h.SSL.UploadedOn+h.SSL.CSR != "",
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return f, fmt.Errorf("%s: it is a JSON %s, which Cloudflare does not send there", wrong.Field, wrong.Value)
	}
	return f, err
}

// metadataObject gives metadata that is not an object a key.
func metadataObject(value json.RawMessage) string {
	switch text := compact(value); {
	case text == "", text == "null":
		return ""
	case text[0] == '{':
		return text
	default:
		return `{"custom_metadata":` + text + `}`
	}
}

// usualSettings are what Envoy does for every name.
var usualSettings = map[string]string{"http2": `"on"`, "http3": `"on"`, "tls_1_3": `"on"`, "min_tls_version": `"1.2"`, "early_hints": `"off"`, "ciphers": `[]`}

func unusual(settings map[string]json.RawMessage) string {
	var list []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if value := compact(settings[name]); value != usualSettings[name] && value != "null" && value != `""` {
			list = append(list, fmt.Sprintf("%.40s %.200s", name, value))
		}
	}
	return strings.Join(list, ", ")
}

// compact returns valid JSON on one line, and "" for none.
func compact(value json.RawMessage) string {
	var b bytes.Buffer
	_ = json.Compact(&b, value)
	return b.String()
}
