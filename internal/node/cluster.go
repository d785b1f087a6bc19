package node

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/router/replicas"
	"github.com/shingle-proxy/shingle/shard"
	"github.com/shingle-proxy/shingle/shard/fleet"
)

// A cluster is the deployment as one shard sees it: other shards through its router, and
// routers through its links.
type cluster struct {
	*replicas.Client
	server   *shard.Server
	registry *fleet.Registry
}

func (c cluster) Describe() *shinglev1.Cluster {
	description := c.Client.Describe()
	description.Routers = c.server.Routers()
	description.Missing, description.FleetFull = showMissing(c.registry.Missing()), c.registry.Full()
	return description
}

func (c cluster) Holding(ctx context.Context, name hostname.Name) model.Holding {
	return c.server.Holding(ctx, name)
}

func (c cluster) Health() []*model.Health { return c.server.Health() }

func (c cluster) Dismiss(ctx context.Context, id string, dryRun bool) ([]*shinglev1.MissingProcess, error) {
	dismissed, err := c.registry.Dismiss(ctx, id, dryRun)
	return showMissing(dismissed), err
}

var processKinds = map[model.ProcessKind]shinglev1.MissingProcess_Kind{
	model.RouterProcess: shinglev1.MissingProcess_ROUTER,
	model.EnvoyProcess:  shinglev1.MissingProcess_ENVOY,
}

func showMissing(missing []model.Missing) (shown []*shinglev1.MissingProcess) {
	for _, m := range missing {
		shown = append(shown, &shinglev1.MissingProcess{
			Kind: processKinds[m.Kind], Id: m.ID, Router: m.Router, LastSeenTime: timestamppb.New(m.Since), ForgetTime: timestamppb.New(m.Until),
		})
	}
	return shown
}
