// Command openapi is a protoc plugin that writes the API's OpenAPI file. gnostic's generator
// knows only the .proto files, so this adds what the REST gateway and the webhooks do besides.
package main

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/google/gnostic/cmd/protoc-gen-openapi/generator"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/pluginpb"
)

//go:embed overlay.yaml
var overlay string

// scaffold is a .proto file with a route for WebhookMessage, as gnostic describes only the
// messages that a route has. The route is removed again.
const (
	scaffoldPath = "/scaffold"
	scaffold     = `name: "scaffold.proto" package: "scaffold" syntax: "proto3" dependency: "shingle/v1/webhook.proto"
		options {go_package: "example.com/scaffold"}
		service {name: "Scaffold" method {
			name: "Get" input_type: ".shingle.v1.GetWebhookRequest" output_type: ".shingle.v1.WebhookMessage"
			options {[google.api.http] {get: "` + scaffoldPath + `"}}
		}}`
)

func main() {
	if err := run(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "openapi:", err)
		os.Exit(1)
	}
}

func run(in io.Reader, out io.Writer) error {
	data, err := io.ReadAll(in)
	req, extra := new(pluginpb.CodeGeneratorRequest), new(descriptorpb.FileDescriptorProto)
	if err := errors.Join(err, proto.Unmarshal(data, req), prototext.Unmarshal([]byte(scaffold), extra)); err != nil {
		return err
	}
	req.ProtoFile, req.FileToGenerate = append(req.ProtoFile, extra), append(req.FileToGenerate, extra.GetName())
	plugin, err := protogen.Options{}.New(req)
	if err != nil {
		return err
	}
	plugin.SupportedFeatures = uint64(pluginpb.CodeGeneratorResponse_FEATURE_PROTO3_OPTIONAL)
	doc, err := draft(plugin)
	if err != nil {
		return err
	}
	if err := amend(doc, plugin.Files); err != nil {
		return err
	}
	file := plugin.NewGeneratedFile("openapi.yaml", "")
	file.P("# Generated from api/shingle/v1/*.proto and .tools/openapi: make generate")
	encoder := yaml.NewEncoder(file)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(doc.Node), encoder.Close()); err != nil {
		return err
	}
	data, err = proto.Marshal(plugin.Response())
	if err == nil {
		_, err = out.Write(data)
	}
	return err
}

// draft returns the file as gnostic writes it.
func draft(plugin *protogen.Plugin) (node, error) {
	file := plugin.NewGeneratedFile("draft.yaml", "")
	file.Skip()
	err := generator.NewOpenAPIv3Generator(plugin, generator.Configuration{
		Title: new("Shingle admin API"), Version: new("v1"), Description: new(""), Naming: new("proto"), EnumType: new("string"),
		FQSchemaNaming: new(false), CircularDepth: new(2), DefaultResponse: new(false),
	}, plugin.Files).Run(file)
	if err != nil {
		return node{}, err
	}
	text, err := file.Content()
	return parse(string(text)), err
}
