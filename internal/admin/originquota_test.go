package admin_test

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// widest returns a site with as many URLs as one may have.
func widest(set string) *pb.Site {
	s := routed("https://"+set+".example.net", 1)
	for name := range s.GetConfig().GetOrigins() {
		s.Config.Origins[name].BackupUrls = []string{"https://backup." + set + ".example.net"}
	}
	for i := range 15 {
		s.Config.Origins[fmt.Sprint("o", i)] = &pb.Origin{Urls: []string{
			fmt.Sprintf("https://a%d.%s.example.net", i, set), fmt.Sprintf("https://b%d.%s.example.net", i, set),
		}}
	}
	return s
}

func TestTheQuotaOnOriginsCountsEveryURL(t *testing.T) {
	operator := start(t)
	c := operator.asTenant(acme)
	add := func(id string, s *pb.Site) error {
		return errOf(c.CreateSite(c.ctx, &pb.CreateSiteRequest{Parent: acme, SiteId: id, Site: s}))
	}
	must(c.editSite(widest("old")))
	must(c.editSite(widest("web")))
	for i := range 5 {
		check(add(fmt.Sprint("s", i), widest(fmt.Sprint("s", i))))
	}
	equal(t, c.acme().GetOriginCount(), 6*32)
	fails(t, add("more", widest("more")), codes.ResourceExhausted, "QUOTA_EXCEEDED")

	reordered := widest("web")
	for _, o := range reordered.GetConfig().GetOrigins() {
		slices.Reverse(o.GetUrls())
	}
	check(add("reordered", reordered))
	equal(t, c.acme().GetOriginCount(), 6*32)

	// With primary and backup exchanged, Envoy needs another cluster.
	for _, o := range reordered.GetConfig().GetOrigins() {
		if len(o.GetBackupUrls()) > 0 {
			o.Url, o.BackupUrls[0] = o.GetBackupUrls()[0], o.GetUrl()
		}
	}
	check(add("exchanged", reordered))
	equal(t, c.acme().GetOriginCount(), 6*32+2)

	must(operator.DeleteTenant(operator.ctx, &pb.DeleteTenantRequest{Name: acme, Force: true}))
}
