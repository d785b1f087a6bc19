package apply

import (
	"slices"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/sitefile"
)

// fields are the keys and values of a mapping, in turn.
type fields []*yaml.Node

func (f fields) with(key string, value *yaml.Node) fields {
	return append(f, sitefile.Text(key), value)
}

func (f fields) mapping() *yaml.Node { return &yaml.Node{Kind: yaml.MappingNode, Content: f} }

// fieldsOf returns those of a resource as a file has them, but for its name.
func fieldsOf(m proto.Message) (f fields, _ error) {
	root, err := sitefile.Document(m)
	if err != nil {
		return nil, err
	}
	for pair := range slices.Chunk(root.Content, 2) {
		switch key, value := pair[0].Value, pair[1]; key {
		case nameKey:
		case "site":
			f = f.with(key, sitefile.Text(parseName(value.Value).short()))
		case "vouched":
			f = f.with(verifiedKey, value)
		default:
			f = f.with(key, value)
		}
	}
	return f, nil
}

// declarationFields is [fieldsOf] with the resource's rules. A nil declaration has none.
func declarationFields(d *shinglev1.Declaration) (f fields, err error) {
	for _, m := range []proto.Message{d.GetTenant(), d.GetSite(), d.GetDomain(), d.GetDeploymentPolicy()} {
		if m.ProtoReflect().IsValid() {
			if f, err = fieldsOf(m); err != nil {
				return nil, err
			}
		}
	}
	for i, p := range []*shinglev1.Policy{d.GetPlatformPolicy(), d.GetTenantPolicy()} {
		if p == nil {
			continue
		}
		policy, err := sitefile.Document(p)
		if err != nil {
			return nil, err
		}
		f = f.with([]string{policyKey, tenantPolicyKey}[i], policy)
	}
	if len(d.GetRedirects().GetRedirects()) == 0 {
		return f, nil
	}
	root, err := sitefile.Document(d.GetRedirects())
	if err != nil {
		return nil, err
	}
	list := root.Content[1]
	for _, redirect := range list.Content { // a line for each
		redirect.Style = yaml.FlowStyle
	}
	return f.with(redirectsKey, list), nil
}
