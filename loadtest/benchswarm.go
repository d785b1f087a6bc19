package main

import (
	"context"
	"fmt"

	"github.com/shingle-proxy/shingle/loadtest/swarm"
)

// swarmEdits is how often each name that is measured is edited.
const swarmEdits = 20

func (b *bench) measureSwarm(ctx context.Context) error {
	var servers []string
	var gauge swarm.Metrics
	for _, s := range b.big.shards {
		servers, gauge = append(servers, s.XDS.String()), append(gauge, s.Metrics.String())
	}
	edits := 0
	result, err := swarm.Run(ctx, swarm.Config{
		XDS: servers, Envoys: b.Swarm, Edits: swarmEdits, Gauge: gauge,
		Pick: swarm.Zipf(b.Stored, b.SwarmHeld, func(rank int) string { return b.fleet.at(rank).Name }),
		Edit: func(ctx context.Context, name string) error {
			edits++
			return b.big.setMetadata(ctx, domain{Name: name}, map[string]string{"edit": fmt.Sprint(edits)})
		},
		Progress: func(phase string) { b.say("%s", phase) },
	})
	if err == nil {
		b.result.Swarm = &result
	}
	return err
}
