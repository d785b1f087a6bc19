package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/proto"
)

func amend(doc node, files []*protogen.File) error {
	doc.at("paths").remove(scaffoldPath)
	doc.at("tags").drop(func(tag node) bool { return tag.at("name").Value == "Scaffold" })
	doc.merge(parse(overlay))
	schemas := doc.at("components", "schemas")
	methods := make(map[string]*protogen.Method)
	for _, file := range files {
		openEnums(schemas, file.Messages)
		for _, service := range file.Services {
			for _, m := range service.Methods {
				methods[service.GoName+"_"+m.GoName] = m
			}
		}
	}
	for path, verbs := range doc.at("paths").members() {
		for _, op := range verbs.members() {
			amendOperation(path, op, methods[op.at("operationId").Value], schemas)
		}
	}
	doc.walk(func(n node) {
		n.HeadComment = ""
		if n.Style == yaml.LiteralStyle { // gnostic keeps the space that follows a comment's slashes
			n.Value = strings.ReplaceAll(n.Value, "\n ", "\n")
		}
	})
	return listReasons(schemas.at("Reason"))
}

var (
	// pathField matches a field in a route, as in "/v1/{name=tenants/*}".
	pathField = regexp.MustCompile(`{([a-z_]+)=`)
	// lastParameter matches the last one of an OpenAPI path, as in "/v1/tenants/{tenant}/sites/{site}/policy".
	lastParameter = regexp.MustCompile(`{([a-z_]+)}[^{]*$`)
)

func amendOperation(path string, op node, m *protogen.Method, schemas node) {
	rule := proto.GetExtension(m.Desc.Options(), annotations.E_Http).(*annotations.HttpRule)

	// gnostic gives all the routes of a method one id, and OpenAPI requires each to have its own.
	if len(rule.GetAdditionalBindings()) > 0 {
		kind := "Deployment"
		if last := lastParameter.FindStringSubmatch(path); last != nil {
			kind = strings.ToUpper(last[1][:1]) + last[1][1:]
		}
		op.at("operationId").Value += "Of" + kind
	}

	// gnostic requires a field in the body even if the path has it, and never requires one in the query.
	if body := schemas.at(string(m.Input.Desc.Name())); rule.GetBody() == "*" && body.at("required").exists() {
		for _, field := range pathField.FindAllStringSubmatch(rule.GetPost()+rule.GetPut()+rule.GetPatch(), -1) {
			body.at("required").drop(func(name node) bool { return name.Value == field[1] })
		}
		if len(body.at("required").Content) == 0 {
			body.remove("required")
		}
	}
	for _, parameter := range op.at("parameters").items() {
		if field := m.Input.Desc.Fields().ByTextName(parameter.at("name").Value); field != nil {
			behaviours, _ := proto.GetExtension(field.Options(), annotations.E_FieldBehavior).([]annotations.FieldBehavior)
			if slices.Contains(behaviours, annotations.FieldBehavior_REQUIRED) {
				parameter.set("required", parse("true"))
			}
		}
	}

	// An update has only the fields that it changes, and a delete with allow_missing may return none.
	if resource := m.Input.Desc.Fields().ByTextName(rule.GetBody()); resource != nil && rule.GetPatch() != "" {
		schemas.at(string(resource.Message().Name())).remove("required")
	}

	if m.Desc.IsStreamingServer() {
		line := strings.TrimSuffix(string(m.Output.Desc.Name()), "Response") + "Line"
		schemas.set(line, parse(fmt.Sprintf(lineSchema, m.Output.Desc.Name())))
		op.at("responses").set("200", parse(fmt.Sprintf(streamResponse, line)))
	}
	op.at("responses").merge(parse(errorResponses))
}

const errorResponses = `
"401": {$ref: '#/components/responses/Unauthenticated'}
"429": {$ref: '#/components/responses/Exhausted'}
default: {$ref: '#/components/responses/Error'}`

const streamResponse = `
description: >-
  A stream of JSON objects, one on each line, and the schema is that of one line. Read each as it
  comes, as the body ends only with an error. The lines are the same for both media types.
content:
  application/x-ndjson:
    schema: {$ref: '#/components/schemas/%[1]s'}
  application/json:
    schema: {$ref: '#/components/schemas/%[1]s'}`

const lineSchema = `
type: object
description: One line of a stream. It has a result, or if it is the last, an error.
properties:
  result: {$ref: '#/components/schemas/%s'}
  error: {$ref: '#/components/schemas/Status'}`

// openEnums lets each enum that may get more values have any. A generated client refuses a whole
// response for one value that it does not know, and so would break when the server is upgraded.
func openEnums(schemas node, messages []*protogen.Message) {
	for _, m := range messages {
		openEnums(schemas, m.Messages)
		for _, field := range m.Fields {
			schema := schemas.at(m.GoIdent.GoName, "properties", string(field.Desc.Name()))
			if field.Desc.IsList() {
				schema = schema.at("items")
			}
			if field.Enum == nil || !schema.exists() || !mayGrow.MatchString(string(field.Enum.Comments.Leading)) {
				continue
			}
			name := field.Enum.GoIdent.GoName
			schemas.set(name, parse("type: string"))
			schemas.at(name).set("enum", schema.at("enum"))
			for _, key := range []string{"type", "format", "enum"} {
				schema.remove(key)
			}
			schema.merge(parse(fmt.Sprintf(`anyOf: [{$ref: '#/components/schemas/%s'}, {type: string}]`, name)))
		}
	}
}

var mayGrow = regexp.MustCompile(`may\s+be\s+added`)

// reasonFiles are as seen from .tools, where this runs.
const reasonFiles = "../internal/admin/apierr/*.go"

var reason = regexp.MustCompile(`= Reason{codes\.\w+, "(\w+)"}`)

func listReasons(schema node) error {
	paths, _ := filepath.Glob(reasonFiles)
	names := &yaml.Node{Kind: yaml.SequenceNode}
	for _, path := range paths {
		source, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		for _, match := range reason.FindAllStringSubmatch(string(source), -1) {
			names.Content = append(names.Content, scalar(match[1]))
		}
	}
	if len(names.Content) == 0 {
		return fmt.Errorf("%s declare no reasons", reasonFiles)
	}
	schema.set("enum", node{names})
	return nil
}
