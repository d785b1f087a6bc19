package render

import (
	_ "embed"
	"net/http"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/shingle-proxy/shingle/internal/site/policy"
)

// A page is an annex that answers with it. When Envoy refuses a browser, pages.lua fetches the page
// from there through a listener within Envoy. So each is held once, however many route tables show it.
const (
	pagesListener = "pages"
	// PagesCluster leads to it.
	PagesCluster = "shingle-pages"
	// maxPageFetches is how many may be under way. Any more visitors get the built-in page.
	maxPageFetches = 1024
)

//go:embed pages.lua
var pagesScript []byte

func pageAnnex(html string) Cluster {
	return newAnnex("", &routev3.RouteConfiguration{
		VirtualHosts:                   []*routev3.VirtualHost{{Routes: []*routev3.Route{answer(matchPrefix(""), http.StatusOK, html)}}},
		MaxDirectResponseBodySizeBytes: wrapperspb.UInt32(uint32(len(html))),
	})
}

// pages returns the step that shows the rules' pages, if they have any.
func (b *siteBuilder) pages(s ruleSet) []step {
	annexes := make(map[string]*structpb.Value)
	for _, key := range policy.PageKeys {
		if l, found := s.stack.Page(key); l != nil && b.mayShow(key) {
			page := s.of(l).pages[found]
			b.need(page)
			annexes[key] = structpb.NewStringValue(page.Name)
		}
	}
	if len(annexes) == 0 {
		return nil
	}
	return []step{scriptStep("shingle-pages", &luav3.Lua{DefaultSourceCode: inline(pagesScript), FilterContext: &structpb.Struct{Fields: annexes}})}
}

// mayShow reports whether the table can give the answer that has a page's key.
func (b *siteBuilder) mayShow(key string) bool {
	return key == b.onlyPage || b.onlyPage == "" && key != policy.Pending && key != policy.Suspended
}

func newPagesListener(s Settings) *listenerv3.Listener {
	manager := connectionManager(pagesListener)
	manager.RouteSpecifier, manager.GenerateRequestId = scopedRoutes(), wrapperspb.Bool(false)
	return innerListener(s, pagesListener, manager)
}
