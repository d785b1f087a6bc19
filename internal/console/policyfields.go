package console

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

// A rule is a field of a policy, by its path. Its descriptor says what kind of input it takes.
type rule struct{ path, label, hint, example string }

var ruleGroups = []struct {
	title, about string
	rules        []rule
}{
	{"Addresses and countries", "Visitors who are turned away get 403.", []rule{
		{"deny_ips", "Deny these addresses", "One address or range on each line.", "203.0.113.0/24"},
		{"allow_ips", "Allow only these addresses", "If there are any, everybody else is turned away.", ""},
		{"deny_countries", "Deny these countries", "Codes of two letters.", ""},
		{"allow_countries", "Allow only these countries", "", ""},
	}},
	{"Maintenance", "While it is on, visitors get 503 and the maintenance page.", []rule{
		{"maintenance", "Maintenance", "", ""},
		{"maintenance_except", "Let these addresses through", "", ""},
	}},
	{"Rate limits", "Requests beyond a rate get 429. Each Envoy counts by itself.", []rule{
		{"rate_limit.per_ip", "For each visitor", "", "20/s"},
		{"rate_limit.per_hostname", "For each hostname", "", "3000/m"},
		{"rate_limit.per_tenant", "For each tenant", "", ""},
		{"rate_limit.total", "In all", "", ""},
		{"rate_limit.count_only", "Only count, and refuse nothing", "", ""},
	}},
	{"Passwords", "Visitors are asked for a user name and a password.", []rule{
		{"passwords", "Users", "Write user:password on each line. A user alone keeps the password that is stored, which is never shown.", ""},
	}},
	{"Forward authentication", "A server of yours is asked about each request.", []rule{
		{"forward_auth.url", "URL", "", "https://auth.example.net/check"},
		{"forward_auth.timeout", "Timeout", "", "5s"},
		{"forward_auth.copy_headers", "Headers to pass to the origin", "", ""},
		{"forward_auth.ca_pem", "Roots to trust, as PEM", "", ""},
	}},
	{"Cross-origin requests", "Pages of other origins may read responses.", []rule{
		{"cors.allow_origins", "Origins", "", "https://app.example.com"},
		{"cors.allow_methods", "Methods", "", ""},
		{"cors.allow_headers", "Request headers", "", ""},
		{"cors.expose_headers", "Response headers", "", ""},
		{"cors.max_age", "Remember a preflight for", "", "10m"},
		{"cors.allow_credentials", "Allow cookies and passwords", "", ""},
	}},
	{"Requests", "", []rule{
		{"max_body", "Largest body", "", "10MB"},
		{"max_concurrent_requests", "Requests under way to each origin", "Only for a tenant or the deployment.", ""},
		{"plain_http", "Serve plain HTTP", "In place of a redirect to HTTPS.", ""},
	}},
}

var switchOptions = []option{{"", "As the wider level says"}, {"true", "On"}, {"false", "Off"}}

type fieldGroup struct {
	Title, About string
	Fields       []field
	// Open is set if any field has a value or a fault.
	Open bool
}

// locate returns the message of p that has a rule's field, which it adds to p if need be.
func (r rule) locate(p *pb.Policy) (protoreflect.Message, protoreflect.FieldDescriptor) {
	m, name := p.ProtoReflect(), r.path
	if parent, rest, nested := strings.Cut(r.path, "."); nested {
		m, name = m.Mutable(m.Descriptor().Fields().ByTextName(parent)).Message(), rest
	}
	return m, m.Descriptor().Fields().ByTextName(name)
}

// show returns the kind of a rule's input, and its value in p.
func (r rule) show(p *pb.Policy) (kind, text string) {
	m, fd := r.locate(p)
	switch value := m.Get(fd); {
	case fd.IsMap():
		return "lines", strings.Join(slices.Sorted(maps.Keys(p.GetPasswords())), "\n")
	case fd.IsList():
		entries := make([]string, value.List().Len())
		for i := range entries {
			entries[i] = value.List().Get(i).String()
		}
		return "lines", strings.Join(entries, "\n")
	case !m.Has(fd):
	case fd.Message() != nil:
		text = timeutil.FormatDuration(value.Message().Interface().(*durationpb.Duration).AsDuration())
	default:
		text = value.String()
	}
	switch {
	case fd.Kind() == protoreflect.BoolKind && fd.HasPresence():
		return "select", text
	case fd.Kind() == protoreflect.BoolKind:
		return "checkbox", text
	case strings.HasSuffix(r.path, "_pem"):
		return "lines", text
	}
	return "text", text
}

// set gives p what was typed for a rule. stored has the passwords that may be kept.
func (r rule) set(p, stored *pb.Policy, f form) error {
	m, fd := r.locate(p)
	text := f.Get(r.path)
	switch m.Clear(fd); {
	case text == "":
	case fd.IsMap():
		return setPasswords(p, stored, f.text(r.path))
	case fd.IsList():
		for _, entry := range f.list(r.path) {
			m.Mutable(fd).List().Append(protoreflect.ValueOfString(entry))
		}
	case fd.Message() != nil:
		d, ok := timeutil.ParseDuration(text)
		if !ok {
			return refuse(r.path, "give a duration, such as 5s or 10m")
		}
		m.Set(fd, protoreflect.ValueOfMessage(durationpb.New(d).ProtoReflect()))
	case fd.Kind() == protoreflect.BoolKind:
		m.Set(fd, protoreflect.ValueOfBool(text != "false"))
	case fd.Kind() == protoreflect.Int32Kind:
		n, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			return refuse(r.path, "give a whole number")
		}
		m.Set(fd, protoreflect.ValueOfInt32(int32(n)))
	case strings.HasSuffix(r.path, "_pem"):
		m.Set(fd, protoreflect.ValueOfString(f.text(r.path)))
	default:
		m.Set(fd, protoreflect.ValueOfString(text))
	}
	return nil
}

func setPasswords(p, stored *pb.Policy, text string) error {
	p.Passwords = make(map[string]string)
	for i, line := range strings.Split(text, "\n") {
		name, password, given := strings.Cut(line, ":")
		if name = strings.TrimSpace(name); !given {
			password = stored.GetPasswords()[name]
		}
		switch {
		case name == "" && !given:
		case password == "":
			return refuse("passwords", "line %d has no password, and none is stored for it; write user:password", i+1)
		case p.GetPasswords()[name] != "":
			return refuse("passwords", "line %d repeats a user; keep one", i+1)
		default:
			p.Passwords[name] = password
		}
	}
	return nil
}

func policyFields(v *visit, p *pb.Policy) (groups []fieldGroup) {
	p = proto.CloneOf(p)
	for _, g := range ruleGroups {
		group := fieldGroup{Title: g.title, About: g.about}
		for _, r := range g.rules {
			kind, text := r.show(p)
			in := v.Form.Field(kind, r.path, r.label, text)
			if in.Hint, in.Example = r.hint, r.example; kind == "select" {
				in.Options = switchOptions
			}
			group.Fields, group.Open = append(group.Fields, in), group.Open || in.Value != "" || len(in.Faults) > 0
		}
		groups = append(groups, group)
	}
	return groups
}

// typedPolicy returns stored with every rule as the form has it.
func typedPolicy(v *visit, stored *pb.Policy) (*pb.Policy, error) {
	p := proto.CloneOf(stored)
	for _, g := range ruleGroups {
		for _, r := range g.rules {
			if err := r.set(p, stored, v.Form); err != nil {
				return nil, err
			}
		}
	}
	for fd, value := range p.ProtoReflect().Range {
		if fd.Message() != nil && !fd.IsMap() && proto.Size(value.Message().Interface()) == 0 { // a group that is left blank
			p.ProtoReflect().Clear(fd)
		}
	}
	return p, nil
}
