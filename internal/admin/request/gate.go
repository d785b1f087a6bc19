package request

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/model"
)

// The interceptors apply these rules to every call, so that they hold for a method which
// checks nothing. What depends on the records is for the rules in package auth.

// sharedServices are those that every role may call. Any other is the operator's alone,
// though a viewer may read it.
var sharedServices = []string{
	shinglev1.TenantService_ServiceDesc.ServiceName,
	shinglev1.SiteService_ServiceDesc.ServiceName,
	shinglev1.DomainService_ServiceDesc.ServiceName,
	shinglev1.SetupService_ServiceDesc.ServiceName,
	shinglev1.RulesService_ServiceDesc.ServiceName,
	shinglev1.UsageService_ServiceDesc.ServiceName,
	shinglev1.TokenService_ServiceDesc.ServiceName,
	shinglev1.ChangeService_ServiceDesc.ServiceName,
	shinglev1.EventService_ServiceDesc.ServiceName,
	shinglev1.WebhookService_ServiceDesc.ServiceName,
	shinglev1.ExplainService_ServiceDesc.ServiceName,
	shinglev1.TransferService_ServiceDesc.ServiceName,
	shinglev1.ApplyService_ServiceDesc.ServiceName,
}

// Admit returns why a request may not go to its method, or nil.
func (c *Checker) Admit(method string, req protoreflect.Message) error {
	service, _, _ := strings.Cut(strings.TrimPrefix(method, "/"), "/")
	if c.caller.IsViewer() {
		if err := c.admitViewer(method, req); err != nil {
			return err
		}
	} else if !c.caller.IsOperator() && !slices.Contains(sharedServices, service) {
		return apierr.WrongRole.Errorf("only the operator calls %s", service)
	}
	c.reachNamed(req)
	c.encoding(wholeRequest, req)
	return c.Refusal()
}

// reachNamed applies reach to the tenant of what a request is about: its name or parent, or
// the name of the resource that it updates. A name that is not valid is for the method to refuse.
func (c *Checker) reachNamed(req protoreflect.Message) {
	about := []string{textIn(req, "name"), textIn(req, "parent")}
	if fields := req.Descriptor().Fields(); fields.ByName("update_mask") != nil && fields.Get(0).Message() != nil {
		about = append(about, textIn(req.Get(fields.Get(0)).Message(), "name"))
	}
	for _, name := range about {
		rest, ok := strings.CutPrefix(name, "tenants/")
		if tenant, _, _ := strings.Cut(rest, "/"); ok && model.ValidID(tenant) {
			c.reach(tenant)
		}
	}
}

// textIn returns a string field of m, or "" if it has none of that name.
func textIn(m protoreflect.Message, name protoreflect.Name) string {
	if field := m.Descriptor().Fields().ByName(name); field != nil {
		return m.Get(field).String()
	}
	return ""
}
