package model

import (
	"testing"

	"google.golang.org/protobuf/types/known/structpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

func TestChooseDomain(t *testing.T) {
	t.Parallel()
	site, cert := new(SiteRef), new(Certificate)
	var (
		certified = &Domain{TenantUid: 1, Site: site, Certificate: cert}
		waiting   = &Domain{TenantUid: 1, Site: site}

		own      = &Domain{TenantUid: 1, Site: site, Certificate: cert}
		unissued = &Domain{TenantUid: 1, Site: site}
		siteless = &Domain{TenantUid: 1, Certificate: cert}
		foreign  = &Domain{TenantUid: 2, Site: site, Certificate: cert}
		shared   = &Domain{TenantUid: 2, Certificate: cert, Shared: true}
	)
	for name, c := range map[string]struct {
		exact, wildcard *Domain
		want            Choice[*Domain]
	}{
		"no domain":                  {nil, nil, Choice[*Domain]{}},
		"own certificate":            {certified, own, Choice[*Domain]{certified, certified, true}},
		"no certificate yet":         {waiting, nil, Choice[*Domain]{waiting, waiting, false}},
		"wildcard alone":             {nil, own, Choice[*Domain]{own, own, true}},
		"wildcard that only lends":   {nil, siteless, Choice[*Domain]{siteless, siteless, false}},
		"borrows from its tenant":    {waiting, siteless, Choice[*Domain]{waiting, siteless, true}},
		"borrows from a shared one":  {waiting, shared, Choice[*Domain]{waiting, shared, true}},
		"waits with its wildcard":    {waiting, unissued, Choice[*Domain]{waiting, unissued, false}},
		"hides another tenant's one": {waiting, foreign, Choice[*Domain]{waiting, waiting, false}},
	} {
		if got := ChooseDomain(c.exact, c.wildcard); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestServedVersion(t *testing.T) {
	t.Parallel()
	raw := &shinglev1.SiteConfig{Envoy: &structpb.Struct{Fields: map[string]*structpb.Value{"x": structpb.NewBoolValue(true)}}}
	rejected, good := &Trial{Rejection: new(Rejection)}, &SiteVersion{Version: 1}
	for name, c := range map[string]struct {
		site *Site
		want int64
	}{
		"untried":                {&Site{Version: 2, Config: raw, LastGood: good}, 2},
		"withheld":               {&Site{Version: 2, Config: raw, Trial: rejected, LastGood: good}, 1},
		"withheld, no good one":  {&Site{Version: 2, Config: raw, Trial: rejected}, 0},
		"rejected, no raw field": {&Site{Version: 2, Trial: rejected, LastGood: good}, 2},
	} {
		if got := c.site.ServedVersion().GetVersion(); got != c.want {
			t.Errorf("%s: got version %d, want %d", name, got, c.want)
		}
	}
}
