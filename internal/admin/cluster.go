package admin

import (
	"context"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/doctor"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
)

// A Cluster shows the deployment as this process sees it. Only Dismiss may wait
// for etcd, and the caller does not change what they return.
type Cluster interface {
	Describe() *shinglev1.Cluster
	Locate(hostname.Name) *shinglev1.LocateHostnameResponse
	Health() []*model.Health
	// Holding returns when ctx ends at the latest.
	Holding(context.Context, hostname.Name) model.Holding
	// Dismiss stops waiting for the missing processes that an id stands for, and returns them.
	Dismiss(ctx context.Context, id string, dryRun bool) ([]*shinglev1.MissingProcess, error)
}

type clusterService struct {
	shinglev1.UnimplementedClusterServiceServer
}

func (clusterService) GetCluster(ctx context.Context, _ *shinglev1.GetClusterRequest) (*shinglev1.Cluster, error) {
	return callOf(ctx).Cluster.Describe(), nil
}

func (clusterService) LocateHostname(ctx context.Context, req *shinglev1.LocateHostnameRequest) (*shinglev1.LocateHostnameResponse, error) {
	c := callOf(ctx)
	name, err := hostname.Parse(req.GetHostname())
	if err != nil {
		c.check.Invalid("hostname", "%v", err)
		return nil, c.check.Refusal()
	}
	return c.Cluster.Locate(name), nil
}

func (clusterService) DismissMissing(ctx context.Context, req *shinglev1.DismissMissingRequest) (*shinglev1.DismissMissingResponse, error) {
	c := callOf(ctx)
	if req.GetId() == "" {
		c.check.Invalid("id", "is required")
		return nil, c.check.Refusal()
	}
	dismissed, err := c.Cluster.Dismiss(ctx, req.GetId(), req.GetValidateOnly())
	switch {
	case err != nil:
		return nil, err
	case len(dismissed) == 0:
		return nil, apierr.NotFound.Errorf("no router or Envoy with the id %q is missing; `shingle cluster` lists those that are", envoyID(req.GetId()))
	}
	return &shinglev1.DismissMissingResponse{Dismissed: dismissed}, nil
}

func (clusterService) CheckCluster(ctx context.Context, _ *shinglev1.CheckClusterRequest) (*shinglev1.Checkup, error) {
	c := callOf(ctx)
	var facts doctor.Facts
	facts.StoreErr = facts.Gather(ctx, c.Store)
	if facts.StoreErr == nil {
		facts.StoreErr = c.work.View(func(tx *store.Tx) (err error) { facts.Issuing, err = readIssuing(c, tx); return err })
	}
	facts.Now, facts.Cluster, facts.Health = c.Now(), c.Cluster.Describe(), c.Cluster.Health()
	return facts.Check(), nil
}
