package cli

import (
	"strings"
	"testing"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/tokendb"
)

func TestAViewerSeesWhoChangedASiteAndCannotChangeItBack(t *testing.T) {
	t.Parallel()
	operator, server := online(t)
	ann, viewer := operator, operator
	session := &model.Token{Role: shinglev1.Token_PROVISIONER, Person: "ann@platform.example"}
	ann.token, viewer.token = auth.Issue(session), strings.TrimSpace(operator.ok("token create --role viewer"))
	server.Store.Write(t, func(tx *store.Tx) error { return tokendb.Create(tx, session) })
	ann.ok("site put acme/web --origin http://127.0.0.1:4000")

	contains(t, viewer.ok("events"), "ann@platform.example")
	contains(t, viewer.ok("site history acme/web"), "ann@platform.example")
	contains(t, operator.ok("token list --filter", `person = "ann@platform.example"`), session.GetId(), "ann@platform.example")
	contains(t, viewer.ok("token get self"), "viewer")
	viewer.ok("cluster")
	contains(t, viewer.run("site rollback acme/web").stderr, "a viewer's token can only read")
}
