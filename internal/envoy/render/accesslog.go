package render

import (
	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	filev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/file/v3"
	streamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stream/v3"
	statev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/set_filter_state/v3"
	statefilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/set_filter_state/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"
)

// The keys of what [noteForLog] keeps.
const (
	hostNote = "shingle.host"
	pathNote = "shingle.path"
)

// logEntry has no query and no Referer, which often hold secrets.
var logEntry = map[string]string{
	"time":           "%START_TIME%",
	"tenant":         "%DYNAMIC_METADATA(shingle:tenant)%", // from directory.lua, once the Host has passed its checks
	"client_ip":      clientIP,
	"sni":            "%REQUESTED_SERVER_NAME%",
	"host":           noteOr(hostNote, "REQ", ":authority"),
	"method":         "%REQ(:method)%",
	"path":           noteOr(pathNote, "PATH", "NQ:PATH"),
	"protocol":       "%PROTOCOL%",
	"status":         "%RESPONSE_CODE%",
	"detail":         "%RESPONSE_CODE_DETAILS%",
	"over_limit":     "%REQ(" + overLimitHeader + ")%",
	"origin":         "%UPSTREAM_HOST%",
	"origin_error":   "%UPSTREAM_TRANSPORT_FAILURE_REASON%",
	"duration_ms":    "%DURATION%",
	"bytes_received": "%BYTES_RECEIVED%",
	"bytes_sent":     "%BYTES_SENT%",
	"request_id":     "%STREAM_ID%",
	"user_agent":     "%REQ(user-agent):256%",
}

// noteOr falls back on a command, for a request that was answered before the note was made.
func noteOr(key, command, parameter string) string {
	return `%COALESCE({"operators":[{"command":"FILTER_STATE","param":"` + key + `:PLAIN"},{"command":"` + command + `","param":"` + parameter + `"}]}):2048%`
}

// noteForLog keeps the Host and path as they are before a route rewrites them.
func noteForLog() *hcmv3.HttpFilter {
	keep := func(key, format string) *statev3.FilterStateValue {
		return &statev3.FilterStateValue{
			Key:         &statev3.FilterStateValue_ObjectKey{ObjectKey: key},
			FactoryKey:  "envoy.string",
			SkipIfEmpty: true,
			Value: &statev3.FilterStateValue_FormatString{FormatString: &corev3.SubstitutionFormatString{
				Format:          &corev3.SubstitutionFormatString_TextFormatSource{TextFormatSource: inline([]byte(format))},
				OmitEmptyValues: true,
			}},
		}
	}
	return httpFilter("note", &statefilterv3.Config{OnRequestHeaders: []*statev3.FilterStateValue{
		keep(hostNote, "%REQ(:authority)%"), keep(pathNote, "%PATH(NQ:PATH)%"),
	}})
}

// accessLog writes a line of JSON for each request to a [Settings.AccessLog].
func accessLog(to string) []*accesslogv3.AccessLog {
	if to == "" {
		return nil
	}
	entry := &structpb.Struct{Fields: make(map[string]*structpb.Value)}
	for key, format := range logEntry {
		entry.Fields[key] = structpb.NewStringValue(format)
	}
	format := &corev3.SubstitutionFormatString{Format: &corev3.SubstitutionFormatString_JsonFormat{JsonFormat: entry}}
	var logger proto.Message = &filev3.FileAccessLog{Path: to, AccessLogFormat: &filev3.FileAccessLog_LogFormat{LogFormat: format}}
	if to == Stdout {
		logger = &streamv3.StdoutAccessLog{AccessLogFormat: &streamv3.StdoutAccessLog_LogFormat{LogFormat: format}}
	}
	return []*accesslogv3.AccessLog{{Name: "json", ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: pack(logger)}}}
}
