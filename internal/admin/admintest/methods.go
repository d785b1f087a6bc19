package admintest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
)

// A Method is one of the API's, as its descriptor has it.
type Method struct {
	protoreflect.MethodDescriptor
}

// Methods returns every method of the API, in order of name.
func Methods() (all []Method) {
	protoregistry.GlobalFiles.RangeFilesByPackage("shingle.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			list := file.Services().Get(i).Methods()
			for j := range list.Len() {
				all = append(all, Method{list.Get(j)})
			}
		}
		return true
	})
	slices.SortFunc(all, func(a, b Method) int { return cmp.Compare(a.FullName(), b.FullName()) })
	return all
}

// RPC returns the method's path in gRPC.
func (m Method) RPC() string { return fmt.Sprintf("/%s/%s", m.Parent().FullName(), m.Name()) }

// NewRequest returns an empty request.
func (m Method) NewRequest() proto.Message { return newMessage(m.Input()) }

// NewReply returns an empty reply.
func (m Method) NewReply() proto.Message { return newMessage(m.Output()) }

func newMessage(message protoreflect.MessageDescriptor) proto.Message {
	kind, err := protoregistry.GlobalTypes.FindMessageByName(message.FullName())
	if err != nil {
		panic(err) // generated code registers every message
	}
	return kind.New().Interface()
}

// pathVariable matches such as "{site.name=tenants/*/sites/*}".
var pathVariable = regexp.MustCompile(`\{([\w.]+)=([^}]+)\}`)

// route returns the method's HTTP rule. body is the field that the body holds, "*" or empty.
func (m Method) route() (verb, path, body string) {
	rule := proto.GetExtension(m.Options(), annotations.E_Http).(*annotations.HttpRule)
	switch {
	case rule.GetPost() != "":
		return http.MethodPost, rule.GetPost(), rule.GetBody()
	case rule.GetPut() != "":
		return http.MethodPut, rule.GetPut(), rule.GetBody()
	case rule.GetPatch() != "":
		return http.MethodPatch, rule.GetPatch(), rule.GetBody()
	case rule.GetDelete() != "":
		return http.MethodDelete, rule.GetDelete(), ""
	}
	return http.MethodGet, rule.GetGet(), ""
}

// REST returns req as a line such as "GET /v1/tenants?page_size=1", and a body.
func (m Method) REST(req proto.Message) (line, body string, err error) {
	query, req := make(url.Values), proto.Clone(req)
	if field := m.Input().Fields().ByName("update_mask"); field != nil && req.ProtoReflect().Has(field) { // JSON has no "*"
		query.Set("update_mask", strings.Join(req.ProtoReflect().Get(field).Message().Interface().(*fieldmaskpb.FieldMask).GetPaths(), ","))
		req.ProtoReflect().Clear(field)
	}
	text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(req)
	if err != nil {
		return "", "", err
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(text, &members); err != nil {
		return "", "", err
	}
	verb, path, bodyField := m.route()
	if match := pathVariable.FindStringSubmatch(path); match != nil {
		replica, field := fieldAt(req.ProtoReflect(), match[1])
		name := &url.URL{Path: replica.Get(field).String()}
		path = strings.Replace(path, match[0], name.EscapedPath(), 1)
		delete(members, match[1])
	}
	if bodyField == "*" {
		return verb + " " + path, string(text), nil
	}
	body = string(members[bodyField])
	delete(members, bodyField)
	for name, value := range members {
		text := string(value)
		_ = json.Unmarshal(value, &text) // numbers and booleans have no quotes to lose
		query.Set(name, text)
	}
	return verb + " " + path + "?" + query.Encode(), body, nil
}

// fieldAt follows a path such as "site.name", and makes the messages on the way.
func fieldAt(m protoreflect.Message, path string) (protoreflect.Message, protoreflect.FieldDescriptor) {
	name, rest, more := strings.Cut(path, ".")
	field := m.Descriptor().Fields().ByTextName(name)
	if more {
		return fieldAt(m.Mutable(field).Message(), rest)
	}
	return m, field
}
