// Command apidoc is a protoc plugin that writes the API's reference, api.md, from the
// comments, REST routes and field behaviours in its .proto files.
package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/pluginpb"
)

const preamble = `<!-- Generated from api/shingle/v1/*.proto: make generate -->

# API reference

Every call and message of ` + "`shingle.v1`" + `. [Admin API](../guides/api.md) has what they share: roles, paging, filters, masks and errors.

A route takes the fields in braces from its path, its body from the field that is named (or from all the rest), and any
others from its query. In JSON, an ` + "`int64`" + ` is a string, a ` + "`Timestamp`" + ` is RFC 3339, a ` + "`Duration`" + ` is such as ` + "`\"1.5s\"`" + `, and a
` + "`FieldMask`" + ` is paths with commas between.
`

func main() {
	protogen.Options{}.Run(func(plugin *protogen.Plugin) error {
		plugin.SupportedFeatures = uint64(pluginpb.CodeGeneratorResponse_FEATURE_PROTO3_OPTIONAL)
		var files []*protogen.File
		for _, file := range plugin.Files {
			if file.Generate {
				files = append(files, file)
			}
		}
		slices.SortFunc(files, func(a, b *protogen.File) int { return cmp.Compare(a.Desc.Path(), b.Desc.Path()) })
		page{plugin.NewGeneratedFile("api.md", "")}.write(files)
		return nil
	})
}

type page struct{ *protogen.GeneratedFile }

func (p page) write(files []*protogen.File) {
	var (
		services []*protogen.Service
		messages []*protogen.Message
		enums    []*protogen.Enum
	)
	for _, file := range files {
		services = append(services, file.Services...)
		messages = append(messages, file.Messages...)
		enums = append(enums, file.Enums...)
	}
	p.P(preamble)
	p.header("Service", "Purpose")
	for _, s := range services {
		summary, _, _ := strings.Cut(string(s.Comments.Leading), "\n\n")
		p.row(link(s.Desc), prose(protogen.Comments(summary)))
	}
	p.P("\n## Calls")
	for _, s := range services {
		p.service(s)
	}
	p.P("\n## Messages and enums")
	slices.SortFunc(messages, func(a, b *protogen.Message) int { return cmp.Compare(a.Desc.Name(), b.Desc.Name()) })
	for _, m := range messages {
		p.message(m)
	}
	for _, e := range enums {
		p.enum(e)
	}
}

func (p page) service(s *protogen.Service) {
	p.section("###", s.Desc, s.Comments)
	for _, m := range s.Methods {
		result := link(m.Output.Desc)
		if m.Desc.IsStreamingServer() {
			result = "a stream of " + result
		}
		p.section("####", m.Desc, m.Comments)
		p.P()
		if rule, _ := proto.GetExtension(m.Desc.Options(), annotations.E_Http).(*annotations.HttpRule); rule != nil {
			for _, r := range append([]*annotations.HttpRule{rule}, rule.GetAdditionalBindings()...) {
				p.P("- ", route(r))
			}
		}
		p.P("- Takes ", link(m.Input.Desc), ", and returns ", result)
	}
}

func route(rule *annotations.HttpRule) string {
	r := rule.ProtoReflect()
	verb := r.WhichOneof(r.Descriptor().Oneofs().ByName("pattern"))
	text := fmt.Sprintf("`%s %s`", strings.ToUpper(string(verb.Name())), r.Get(verb))
	if body := rule.GetBody(); body != "" && body != "*" {
		text += ", with `" + body + "` as its body"
	}
	return text
}

func (p page) message(m *protogen.Message) {
	if m.Desc.IsMapEntry() {
		return
	}
	p.section("###", m.Desc, m.Comments)
	p.P()
	if len(m.Fields) == 0 {
		p.P("It has no fields.")
	} else {
		p.header("Field", "Type", "Meaning")
	}
	for _, f := range m.Fields {
		p.row("`"+string(f.Desc.Name())+"`", fieldType(f.Desc), fieldMeaning(f))
	}
	for _, e := range m.Enums {
		p.enum(e)
	}
	for _, inner := range m.Messages {
		p.message(inner)
	}
}

func (p page) enum(e *protogen.Enum) {
	p.section("###", e.Desc, e.Comments)
	p.P()
	p.header("Value", "Meaning")
	for _, v := range e.Values {
		p.row("`"+string(v.Desc.Name())+"`", prose(v.Comments.Leading))
	}
}

func (p page) section(level string, d protoreflect.Descriptor, comments protogen.CommentSet) {
	p.P("\n", level, " ", title(d))
	for paragraph := range strings.SplitSeq(string(comments.Leading), "\n\n") {
		if text := prose(protogen.Comments(paragraph)); text != "" {
			p.P("\n", text)
		}
	}
}

func (p page) header(titles ...string) {
	p.row(titles...)
	p.P(strings.Repeat("|---", len(titles)), "|")
}

func (p page) row(cells ...string) { p.P("| ", strings.Join(cells, " | "), " |") }

func fieldType(f protoreflect.FieldDescriptor) string {
	name := f.Kind().String()
	switch {
	case f.IsMap():
		return "map of " + fieldType(f.MapKey()) + " to " + fieldType(f.MapValue())
	case f.Message() != nil:
		name = link(f.Message())
	case f.Enum() != nil:
		name = link(f.Enum())
	}
	switch {
	case f.IsList():
		return "list of " + name
	case f.HasOptionalKeyword():
		return "optional " + name
	}
	return name
}

func fieldMeaning(f *protogen.Field) string {
	var parts []string
	behaviours, _ := proto.GetExtension(f.Desc.Options(), annotations.E_FieldBehavior).([]annotations.FieldBehavior)
	for _, b := range behaviours {
		words := strings.ReplaceAll(b.String(), "_", " ")
		parts = append(parts, "*"+words[:1]+strings.ToLower(words[1:])+".*")
	}
	if f.Oneof != nil && !f.Oneof.Desc.IsSynthetic() {
		parts = append(parts, "*One of `"+string(f.Oneof.Desc.Name())+"`.*")
		if f == f.Oneof.Fields[0] {
			parts = append(parts, prose(f.Oneof.Comments.Leading))
		}
	}
	return strings.Join(strings.Fields(strings.Join(append(parts, prose(f.Comments.Leading)), " ")), " ")
}

// title is a call's own name, and a type's name within its package.
func title(d protoreflect.Descriptor) string {
	if _, ok := d.(protoreflect.MethodDescriptor); ok {
		return string(d.Name())
	}
	return strings.TrimPrefix(string(d.FullName()), string(d.ParentFile().Package())+".")
}

func link(d protoreflect.Descriptor) string {
	if strings.HasPrefix(string(d.FullName()), "google.") {
		return title(d)
	}
	return fmt.Sprintf("[%s](#%s)", title(d), strings.ToLower(strings.ReplaceAll(title(d), ".", "")))
}

var markup = regexp.MustCompile("[*<|\\[\\\\`]")

// prose puts a comment on one line, where Markdown shows it as it is.
func prose(c protogen.Comments) string {
	return markup.ReplaceAllString(strings.Join(strings.Fields(string(c)), " "), `\$0`)
}
