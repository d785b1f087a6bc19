package cli

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// pointOrigin gives site, which is to be put, the origins that it has now, with url in place
// of their one URL. A site that does not exist yet gets one origin, named default.
func pointOrigin(ctx context.Context, r resource[*shinglev1.Site], site *shinglev1.Site, url string) error {
	current, err := r.get(ctx, site.GetName())
	if statusCode(err) == codes.NotFound {
		site.Config = &shinglev1.SiteConfig{Origins: map[string]*shinglev1.Origin{"default": {Url: url}}}
		return nil
	}
	if err != nil {
		return err
	}
	origins := current.GetConfig().GetOrigins()
	all := slices.Collect(maps.Values(origins))
	if len(all) != 1 || len(all[0].GetUrls()) > 0 || len(all[0].GetBackupUrls()) > 0 {
		return usagef("--origin changes the URL of a site that has just one, and %[1]s does not; edit what `shingle site get %[1]s -o yaml` prints, and put it with -f",
			short(site.GetName()))
	}
	all[0].Url = url
	site.Config, site.Etag = &shinglev1.SiteConfig{Origins: origins}, cmp.Or(site.GetEtag(), current.GetEtag())
	return nil
}
