package console

import (
	"strconv"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// maxLooks is how many stretches of the log a page goes through by itself, while it finds nothing.
const maxLooks = 20

type historyPage struct {
	Events []*pb.Event
	// Older is the URL of the next page, if there is one. Looking says that the script is to follow it unasked.
	Older   string
	Looking bool
}

func history(v *visit) error {
	req := &pb.ListEventsRequest{Parent: v.tenantName(), NewestFirst: true, PageSize: pageSize, PageToken: v.Query("page")}
	if v.Site != nil || v.Domain != nil {
		req.Resource = v.Name()
	}
	resp, err := v.api.ListEvents(v.ctx, req)
	if err != nil {
		return err
	}
	p := historyPage{Events: resp.GetEvents()}
	if next := resp.GetNextPageToken(); next != "" {
		looks, _ := strconv.Atoi(v.Query("looks"))
		p.Older, p.Looking = v.With("page", next, "looks", ""), len(p.Events) == 0 && looks < maxLooks
		if p.Looking {
			p.Older = v.With("page", next, "looks", strconv.Itoa(looks+1))
		}
	}
	v.Title = "History"
	return v.render("history", p)
}
