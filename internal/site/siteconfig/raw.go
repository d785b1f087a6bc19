package siteconfig

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	xdstypev3 "github.com/cncf/xds/go/xds/type/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/structpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// maxRawDepth keeps within the 100 nested messages that Envoy decodes. A level of a
// Struct is three.
const maxRawDepth = 24

// RawHost returns a site's Envoy fields, or nil if it has none. Whether Envoy accepts
// them is for Envoy to say.
func RawHost(c *shinglev1.SiteConfig) (*routev3.VirtualHost, error) {
	if len(c.GetEnvoy().GetFields()) == 0 {
		return nil, nil
	}
	host := new(routev3.VirtualHost)
	if err := parseRaw(c.GetEnvoy(), host); err != nil {
		return nil, err
	}
	if host.GetName() != "" || len(host.GetDomains()) > 0 || len(host.GetRoutes()) > 0 || host.GetMatcher() != nil {
		return nil, errors.New("cannot set name, domains, routes or matcher, which are Shingle's; give a route an envoy field of its own")
	}
	return host, nil
}

// RawRoute is [RawHost] for a route.
func RawRoute(r *shinglev1.Route) (*routev3.Route, error) {
	if len(r.GetEnvoy().GetFields()) == 0 {
		return nil, nil
	}
	route := new(routev3.Route)
	if err := parseRaw(r.GetEnvoy(), route); err != nil {
		return nil, err
	}
	if route.GetRoute().GetClusterSpecifier() != nil {
		return nil, errors.New("cannot choose the cluster, as those are Shingle's and may be another site's; use origin or split")
	}
	return route, nil
}

type rawMessage interface {
	proto.Message
	GetRequestHeadersToAdd() []*corev3.HeaderValueOption
	GetRequestHeadersToRemove() []string
}

// jsonPlace is where protojson found an error, in text that the author never saw.
var jsonPlace = regexp.MustCompile(`^proto:.|(syntax error )?\(line \d+:\d+\): `)

func parseRaw(fields *structpb.Struct, into rawMessage) error {
	value := structpb.NewStructValue(proto.CloneOf(fields))
	if deeper(value, maxRawDepth) {
		return fmt.Errorf("nests more than %d levels deep", maxRawDepth)
	}
	wrapUnknownTypes(value)
	text, err := protojson.Marshal(value)
	if err == nil {
		err = protojson.Unmarshal(text, into)
	}
	if err != nil {
		return fmt.Errorf("is not the JSON form of %s: %.200s", proto.MessageName(into), jsonPlace.ReplaceAllString(err.Error(), ""))
	}
	names := slices.Clone(into.GetRequestHeadersToRemove())
	for _, option := range into.GetRequestHeadersToAdd() {
		names = append(names, option.GetHeader().GetKey())
	}
	if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(Fold(name), "x-shingle-") }) {
		return errors.New(`cannot change request headers that start with "x-shingle-", which origins trust`)
	}
	return nil
}

func deeper(v *structpb.Value, levels int) bool {
	for _, child := range v.GetStructValue().GetFields() {
		if levels == 0 || deeper(child, levels-1) {
			return true
		}
	}
	return slices.ContainsFunc(v.GetListValue().GetValues(), func(child *structpb.Value) bool { return levels == 0 || deeper(child, levels-1) })
}

var typedStruct = "type.googleapis.com/" + string(proto.MessageName(new(xdstypev3.TypedStruct)))

// wrapUnknownTypes turns each typed config whose type this program lacks into a
// TypedStruct, which Envoy reads by itself.
func wrapUnknownTypes(v *structpb.Value) {
	fields := v.GetStructValue().GetFields()
	url := fields["@type"]
	if url.GetStringValue() == typedStruct {
		return
	}
	if _, err := protoregistry.GlobalTypes.FindMessageByURL(url.GetStringValue()); url.GetStringValue() != "" && err != nil {
		delete(fields, "@type")
		v.GetStructValue().Fields = map[string]*structpb.Value{
			"@type": structpb.NewStringValue(typedStruct), "type_url": url, "value": structpb.NewStructValue(&structpb.Struct{Fields: fields}),
		}
		return
	}
	for name, child := range fields {
		if name != "filter_metadata" && name != "filterMetadata" { // where "@type" is a key like any other
			wrapUnknownTypes(child)
		}
	}
	for _, child := range v.GetListValue().GetValues() {
		wrapUnknownTypes(child)
	}
}
