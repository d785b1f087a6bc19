package origin

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// ShortestTimeout returns the least time that a site gives an origin to answer, or 0
// if it sets none.
func ShortestTimeout(config *shinglev1.SiteConfig) (shortest time.Duration) {
	for _, r := range config.GetRoutes() {
		for _, d := range []*durationpb.Duration{r.GetTimeout(), r.GetRetry().GetPerTryTimeout()} {
			if d != nil && (shortest == 0 || d.AsDuration() < shortest) {
				shortest = d.AsDuration()
			}
		}
	}
	return shortest
}
