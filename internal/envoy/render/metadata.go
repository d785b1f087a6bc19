package render

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

const metadataKey = "shingle"

// Metadata returns the node metadata that carries s. It leaves out what is off.
func (s Settings) Metadata() *structpb.Struct {
	fields := map[string]*structpb.Value{
		"public_https_port": structpb.NewNumberValue(float64(s.PublicHTTPSPort)),
		"tables":            structpb.NewNumberValue(float64(s.Tables)),
		"budget_bytes":      structpb.NewNumberValue(float64(s.Budget)),
		"idle_after":        structpb.NewStringValue(s.IdleTimeout.String()),
	}
	for name, a := range map[string]netip.AddrPort{"https_address": s.HTTPS, "http_address": s.HTTP, "health_address": s.Health} {
		if a.IsValid() {
			fields[name] = structpb.NewStringValue(a.String())
		}
	}
	for name, on := range map[string]bool{"proxy_protocol": s.ProxyProtocol, "movable": s.Movable, "extended": s.Extended, "http3": s.HTTP3} {
		if on {
			fields[name] = structpb.NewBoolValue(true)
		}
	}
	for name, text := range map[string]string{"access_log": s.AccessLog, "fallback": s.Fallback.String(), "region": s.Region, "country_database": s.CountryDatabase} {
		if text != "" {
			fields[name] = structpb.NewStringValue(text)
		}
	}
	for name, n := range map[string]int64{"max_requests": s.MaxRequests, "promote": int64(s.Promote), "preload": int64(s.Preload)} {
		if n != 0 {
			fields[name] = structpb.NewNumberValue(float64(n))
		}
	}
	for name, d := range map[string]time.Duration{"max_request_duration": s.MaxRequestDuration, "usage_interval": s.UsageInterval} {
		if d != 0 {
			fields[name] = structpb.NewStringValue(d.String())
		}
	}
	if len(s.TrustedProxies) > 0 {
		fields["trusted_proxies"] = listValue(s.TrustedProxies)
	}
	if len(s.Required) > 0 {
		fields["required"] = listValue(s.Required)
	}
	return &structpb.Struct{Fields: map[string]*structpb.Value{
		metadataKey: structpb.NewStructValue(&structpb.Struct{Fields: fields}),
	}}
}

func listValue[T fmt.Stringer](items []T) *structpb.Value {
	list := new(structpb.ListValue)
	for _, item := range items {
		list.Values = append(list.Values, structpb.NewStringValue(item.String()))
	}
	return structpb.NewListValue(list)
}

// ParseSettings reads the settings in a node's metadata. Only the HTTPS address is
// required, and settings that it does not know are left for a later release.
func ParseSettings(metadata *structpb.Struct) (Settings, error) {
	r := &settingsReader{fields: metadata.GetFields()[metadataKey].GetStructValue().GetFields()}
	if r.fields["https_address"] == nil {
		return Settings{}, errors.New("https_address is missing")
	}
	s := Settings{
		HTTPS:           r.address("https_address"),
		HTTP:            r.address("http_address"),
		Health:          r.address("health_address"),
		PublicHTTPSPort: uint16(r.number("public_https_port", 443, 1, math.MaxUint16)),
		ProxyProtocol:   r.boolean("proxy_protocol"),
		TrustedProxies:  readList(r, "trusted_proxies", "address ranges", maxTrustedProxies, netip.ParsePrefix),
		AccessLog:       r.text("access_log"),
		Region:          r.text("region"),
		CountryDatabase: r.text("country_database"),
		Tables:          int(r.number("tables", DefaultTables, 1, MaxTables)),
		Required:        SortNames(readList(r, "required", "hostnames", maxRequired, hostname.Parse)),
		Budget:          r.number("budget_bytes", DefaultBudget, MinBudget, MaxBudget),
		IdleTimeout:     readText(r, "idle_after", "a duration, such as 30m", DefaultIdleTimeout, time.ParseDuration),
		Movable:         r.boolean("movable"),
		Extended:        r.boolean("extended"),
		HTTP3:           r.boolean("http3"),
		Promote:         int(r.number("promote", 0, 0, MaxPromoted)),
		Preload:         int(r.number("preload", 0, 0, MaxPreload)),
		Fallback:        readText(r, "fallback", "a hostname", hostname.Name{}, hostname.Parse),

		MaxRequests:        r.number("max_requests", 0, 1, math.MaxUint32),
		MaxRequestDuration: readText(r, "max_request_duration", "a duration, such as 4h", 0, time.ParseDuration),
		UsageInterval:      readText(r, "usage_interval", "a duration, such as 10s", 0, time.ParseDuration),
	}
	if r.err != nil {
		return Settings{}, r.err
	}
	return s, s.Validate()
}

// A settingsReader remembers the first field that is wrong.
type settingsReader struct {
	fields map[string]*structpb.Value
	err    error
}

func (r *settingsReader) refuse(name, want string) {
	if r.err == nil {
		r.err = fmt.Errorf("%s must be %s", name, want)
	}
}

func (r *settingsReader) address(name string) netip.AddrPort {
	return readText(r, name, "an IP address and a port", netip.AddrPort{}, netip.ParseAddrPort)
}

func (r *settingsReader) text(name string) string {
	return readText(r, name, "text", "", func(s string) (string, error) { return s, nil })
}

func (r *settingsReader) number(name string, fallback, least, most int64) int64 {
	value, ok := r.fields[name]
	if !ok {
		return fallback
	}
	n := value.GetNumberValue()
	if n != math.Trunc(n) || n < float64(least) || n > float64(most) {
		r.refuse(name, fmt.Sprintf("a whole number from %d to %d", least, most))
	}
	return int64(n)
}

func (r *settingsReader) boolean(name string) bool {
	value, ok := r.fields[name]
	if _, isBool := value.GetKind().(*structpb.Value_BoolValue); ok && !isBool {
		r.refuse(name, "true or false")
	}
	return value.GetBoolValue()
}

func readText[T any](r *settingsReader, name, want string, fallback T, parse func(string) (T, error)) T {
	value, ok := r.fields[name]
	if !ok {
		return fallback
	}
	parsed, err := parse(value.GetStringValue())
	if _, isText := value.GetKind().(*structpb.Value_StringValue); !isText || err != nil {
		r.refuse(name, want)
	}
	return parsed
}

func readList[T any](r *settingsReader, name, want string, most int, parse func(string) (T, error)) (items []T) {
	want = fmt.Sprintf("a list of up to %d %s", most, want)
	value, ok := r.fields[name]
	list := value.GetListValue()
	if ok && list == nil || len(list.GetValues()) > most {
		r.refuse(name, want)
		return nil
	}
	for _, text := range list.GetValues() {
		item, err := parse(text.GetStringValue())
		if err != nil {
			r.refuse(name, want)
		}
		items = append(items, item)
	}
	return items
}
