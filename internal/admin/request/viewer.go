package request

import (
	"strings"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
)

// admitViewer returns why a viewer may not make a request, or nil. It may call the methods that
// are a GET over REST, so one that is added later is closed to it unless it is declared a read.
//
// CheckDomain is no read: a check can verify a claim, and so take a name from another tenant.
func (c *Checker) admitViewer(method string, req protoreflect.Message) error {
	switch method {
	case shinglev1.ExplainService_ExplainUrl_FullMethodName, shinglev1.ChangeService_WaitForChange_FullMethodName:
		return nil // reads, though their requests have a body
	case shinglev1.TransferService_ExportEntries_FullMethodName:
		return apierr.WrongRole.Errorf("a viewer's token cannot export, as an import would write the values that are hidden from it; list the resources instead")
	case shinglev1.TokenService_DeleteToken_FullMethodName:
		if c.TokenName("name", textIn(req, "name")) == c.caller.GetId() {
			return nil
		}
	}
	if !isGet(method) {
		return auth.ErrReadOnly
	}
	return nil
}

func isGet(method string) bool {
	name := strings.ReplaceAll(strings.TrimPrefix(method, "/"), "/", ".")
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(name))
	m, ok := found.(protoreflect.MethodDescriptor)
	return ok && proto.GetExtension(m.Options(), annotations.E_Http).(*annotations.HttpRule).GetGet() != ""
}
