package bench

import (
	"context"
	"fmt"

	"github.com/shingle-proxy/shingle/loadtest/rig"
	"github.com/shingle-proxy/shingle/loadtest/swarm"
)

// swarmEdits is how often each name that is measured is edited.
const swarmEdits = 20

func (b *bench) measureSwarm(ctx context.Context) error {
	var servers []string
	var gauge swarm.Metrics
	for _, s := range b.deployment.Shards {
		servers, gauge = append(servers, s.XDS.String()), append(gauge, s.Metrics.String())
	}
	edits := 0
	result, err := swarm.Run(ctx, swarm.Config{
		XDS: servers, Envoys: b.Swarm, Edits: swarmEdits, Gauge: gauge,
		Pick: swarm.Zipf(b.onShared(), b.SwarmHeld, func(rank int) string { return b.fleet.At(rank).Name }),
		Edit: func(ctx context.Context, name string) error {
			edits++
			return setMetadata(ctx, b.deployment, rig.Domain{Name: name}, map[string]string{"edit": fmt.Sprint(edits)})
		},
		Progress: func(phase string) { b.Say("%s", phase) },
	})
	if err != nil {
		return err
	}
	for m, value := range map[metric]float64{
		swarmHolder: result.Heap.PerHeldName, swarmName: result.Heap.PerDistinctName, swarmEdit: result.Edits[len(result.Edits)-1].Millis,
		stormMedian: result.Reconnect.MedianSeconds, stormAll: result.Reconnect.AllSeconds, stormRefusals: float64(result.Reconnect.Retries),
	} {
		b.figures.set(m, shardSide, value)
	}
	return nil
}
