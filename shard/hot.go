package shard

import (
	"context"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/link"
)

const (
	// hotTimeout is how long routers get to say which names are hot. An Envoy's start waits for that.
	hotTimeout = 500 * time.Millisecond
	// maxHotQueries is how many one router may have under way.
	maxHotQueries = 256
)

// Hottest returns up to n of the names that the fleet's Envoys use most, by asking a few routers.
func (s *Server) Hottest(ctx context.Context, n int32) model.Heat {
	ctx, cancel := context.WithTimeout(ctx, hotTimeout)
	defer cancel()
	names := func(l *routerLink) (held int) {
		for _, envoy := range l.report.Load().GetEnvoys() {
			held += 1 + int(envoy.GetHostnameCount()) // a report may be a second old
		}
		return held
	}
	return model.SampleHeat(s.routerLinks(), int(n), names, func(l *routerLink) model.Heat {
		result, _ := l.ask(ctx, &link.Barrier{Hottest: n}) // the others' answers will do
		return result.GetHeat()
	})
}

func (l *routerLink) answerHot(ctx context.Context, query *link.HotNames) {
	defer l.hotQueries.Add(-1)
	heat := l.server.Hottest(ctx, query.GetLimit())
	l.queue(func(down *link.Down) {
		down.HotNames = append(down.HotNames, &link.HotNames{Id: query.GetId(), Heat: heat})
	})
}
