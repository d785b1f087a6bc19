package doctor

import (
	"slices"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
)

func (e *exam) resolver() (sound string) {
	var failing *model.Tally
	var causes []string
	for _, v := range e.Health {
		if f := v.GetResolverFailure(); f != nil {
			failing, causes = failing.Plus(model.TallyOf(f.GetProcess())), append(causes, f.GetCause())
		}
	}
	if len(causes) > 0 {
		e.add(failure, shinglev1.Finding_RESOLVER_FAILING, "the DNS resolver fails for "+list(failing)+": "+slices.Min(causes),
			"Mend the resolver, or give another with --dns-addr. Until then no domain is proved or gets a certificate, and origins' names are not followed.")
	}
	return "no shard or router finds its resolver failing"
}
