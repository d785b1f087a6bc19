package console

import pb "github.com/shingle-proxy/shingle/api/shingle/v1"

func fleet(v *visit) error {
	cluster, err := v.api.GetCluster(v.ctx, new(pb.GetClusterRequest))
	if err != nil {
		return err
	}
	v.Title = "Fleet"
	return v.render("fleet", cluster)
}

func dismissMissing(v *visit) error {
	id := v.Form.Get("id")
	if ok, err := v.confirmed("Dismiss "+id+"?", "Dismiss",
		"Changes will be reported as in effect without waiting for it.",
		"If it is still running and visitors reach it, it may go on serving old routes and deleted domains."); !ok {
		return err
	}
	if _, err := v.api.DismissMissing(v.ctx, &pb.DismissMissingRequest{Id: id}); err != nil {
		return err
	}
	return v.done(v.With(), "dismissed", "")
}
