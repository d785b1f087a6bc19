package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/fieldmaskpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

// servedLimit is how long a write may take to show.
const servedLimit = 2 * time.Minute

// timeWrites adds domains to the shared site and edits them, and edits the site, all in turns.
func (b *bench) timeWrites(ctx context.Context, s *side) error {
	api, tenancy := b.deployment.Client(), b.shared.tenancy
	var adds, edits, siteEdits rig.Timing
	for _, d := range b.fresh {
		start := time.Now()
		_, err := api.CreateDomain(ctx, &shinglev1.CreateDomainRequest{Parent: "tenants/" + tenancy.Tenant(d), DomainId: d.Name, Domain: tenancy.Resource(d)})
		if err != nil {
			return err
		}
		add, err1 := rig.Until(ctx, start, servedLimit, func() error {
			_, err := rig.Visit(ctx, s.https, d)
			return err
		})
		edit, err2 := s.timeEdit(ctx, d, rig.EchoHeader, "edited=yes", func() error {
			return setMetadata(ctx, b.deployment, d, map[string]string{"edited": "yes"})
		})
		siteEdit, err3 := s.timeEdit(ctx, d, rig.VersionHeader, d.Name, func() error {
			_, err := api.UpdateSite(ctx, &shinglev1.UpdateSiteRequest{
				Site:       &shinglev1.Site{Name: tenancy.SiteName(d), Config: tenancy.Config(d, d.Name)},
				UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"config"}},
			})
			return err
		})
		if err := cmp.Or(err1, err2, err3); err != nil {
			return err
		}
		adds.Each, edits.Each, siteEdits.Each = append(adds.Each, add), append(edits.Each, edit), append(siteEdits.Each, siteEdit)
	}
	b.figures.set(addTime, shardSide, adds.Millis(50))
	b.figures.set(editTime, shardSide, edits.Millis(50))
	b.figures.set(siteEditTime, shardSide, siteEdits.Millis(50))
	return s.checkVersion(ctx, b.shared.domains[:b.Samples], b.fresh[len(b.fresh)-1].Name)
}

func setMetadata(ctx context.Context, d *rig.Deployment, of rig.Domain, metadata map[string]string) error {
	_, err := d.Client().UpdateDomain(ctx, &shinglev1.UpdateDomainRequest{Domain: &shinglev1.Domain{Name: d.Tenancy.DomainName(of), Metadata: metadata}})
	return err
}

// timeEdit is from the start of a write until a response on an open connection has a header's value.
func (s *side) timeEdit(ctx context.Context, d rig.Domain, header, value string, write func() error) (time.Duration, error) {
	l, err := rig.OpenLine(ctx, s.https, d)
	if err != nil {
		return 0, err
	}
	defer l.Close()
	var failed error
	shows := func() error {
		got, err := l.Get(ctx, d.Name, "/")
		if err == nil {
			err = d.Check(got)
		}
		failed = err
		if failed == nil && got.Header.Get(header) != value {
			return errors.New("the edit does not show")
		}
		return nil
	}
	if shows() == nil {
		return 0, cmp.Or(failed, errors.New("the edit shows before it is made"))
	}
	start := time.Now()
	if err := write(); err != nil {
		return 0, err
	}
	took, err := rig.Until(ctx, start, servedLimit, shows)
	return took, cmp.Or(failed, err)
}

func (s *side) checkVersion(ctx context.Context, domains []rig.Domain, version string) error {
	return rig.Each(ctx, rig.Crawlers, len(domains), func(ctx context.Context, i int) error {
		header, _, err := rig.Fetch(ctx, s.https, domains[i])
		if got := header.Get(rig.VersionHeader); err == nil && got != version {
			return fmt.Errorf("%s has version %q of its site, and not %q", domains[i].Name, got, version)
		}
		return err
	})
}
