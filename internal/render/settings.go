package render

import (
	"errors"
	"fmt"
	"math"
	"net/netip"

	"google.golang.org/protobuf/types/known/structpb"
)

const (
	// DefaultTables suits an Envoy that holds up to some tens of thousands of hosts.
	DefaultTables = 256
	// MaxTables bounds the listener, which has a filter chain per table.
	MaxTables = 4096

	metadataKey = "shingle"
)

// Settings are one Envoy's own. They travel in its node metadata, under "shingle",
// so the control plane keeps no list of Envoys.
type Settings struct {
	HTTPS netip.AddrPort // "https_address"
	// HTTP redirects to HTTPS. There is no such listener if it is zero.
	HTTP netip.AddrPort // "http_address"
	// PublicHTTPSPort is the port that visitors are redirected to.
	PublicHTTPSPort uint16 // "public_https_port"
	// Tables is how many route tables the hosts are split over. Envoy rebuilds a
	// whole table to add one host, so they have to stay small.
	Tables int // "tables"
	// Movable says that Envoy knows of other servers, so that ending its stream may
	// move it to one of them.
	Movable bool // "movable"
}

// Validate reports what is wrong with s, if anything.
func (s Settings) Validate() error {
	switch {
	case !s.HTTPS.IsValid():
		return errors.New("the HTTPS address is missing")
	case s.HTTP == s.HTTPS && s.HTTPS.Port() != 0:
		return errors.New("the HTTP and HTTPS addresses are the same")
	case s.PublicHTTPSPort == 0:
		return errors.New("the public HTTPS port must be from 1 to 65535")
	case s.Tables < 1 || s.Tables > MaxTables:
		return fmt.Errorf("the number of tables must be from 1 to %d", MaxTables)
	}
	return nil
}

func (s Settings) metadata() *structpb.Struct {
	fields := map[string]*structpb.Value{
		"https_address":     structpb.NewStringValue(s.HTTPS.String()),
		"public_https_port": structpb.NewNumberValue(float64(s.PublicHTTPSPort)),
		"tables":            structpb.NewNumberValue(float64(s.Tables)),
	}
	if s.HTTP.IsValid() {
		fields["http_address"] = structpb.NewStringValue(s.HTTP.String())
	}
	if s.Movable {
		fields["movable"] = structpb.NewBoolValue(true)
	}
	return &structpb.Struct{Fields: map[string]*structpb.Value{
		metadataKey: structpb.NewStructValue(&structpb.Struct{Fields: fields}),
	}}
}

// ParseSettings reads the settings in a node's metadata. Only the HTTPS address is
// required, and settings that it does not know are left for a later release.
func ParseSettings(metadata *structpb.Struct) (Settings, error) {
	fields := metadata.GetFields()[metadataKey].GetStructValue().GetFields()
	if fields["https_address"] == nil {
		return Settings{}, errors.New("https_address is missing")
	}
	var problems []error
	address := func(name string) (a netip.AddrPort) {
		if value, ok := fields[name]; ok {
			var err error
			if a, err = netip.ParseAddrPort(value.GetStringValue()); err != nil {
				problems = append(problems, fmt.Errorf("%s must be an IP address and a port", name))
			}
		}
		return a
	}
	number := func(name string, fallback, most uint16) uint16 {
		value, ok := fields[name]
		if !ok {
			return fallback
		}
		n := value.GetNumberValue()
		if n != math.Trunc(n) || n < 1 || n > float64(most) {
			problems = append(problems, fmt.Errorf("%s must be a whole number from 1 to %d", name, most))
			return fallback
		}
		return uint16(n)
	}
	boolean := func(name string) bool {
		value, ok := fields[name]
		if _, isBool := value.GetKind().(*structpb.Value_BoolValue); ok && !isBool {
			problems = append(problems, fmt.Errorf("%s must be true or false", name))
		}
		return value.GetBoolValue()
	}
	s := Settings{
		HTTPS:           address("https_address"),
		HTTP:            address("http_address"),
		PublicHTTPSPort: number("public_https_port", 443, math.MaxUint16),
		Tables:          int(number("tables", DefaultTables, MaxTables)),
		Movable:         boolean("movable"),
	}
	if len(problems) > 0 {
		return Settings{}, problems[0]
	}
	return s, s.Validate()
}
