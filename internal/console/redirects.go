package console

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/cli/redirectfile"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

var redirectStatuses = []option{{"301", "301 Moved for good"}, {"302", "302 For now"}, {"303", "303 See other"}, {"307", "307 For now, same method"}, {"308", "308 For good, same method"}}

func (v *visit) redirects() (*pb.Redirects, error) {
	return v.api.GetRedirects(v.ctx, &pb.GetRedirectsRequest{Resource: v.Name()})
}

func redirectsPage(v *visit) error {
	stored, err := v.redirects()
	if err != nil {
		return err
	}
	query := strings.ToLower(strings.TrimSpace(v.Query("q")))
	rows := slices.DeleteFunc(slices.Clone(stored.GetList().GetRedirects()), func(r *pb.ListedRedirect) bool {
		return !strings.Contains(strings.ToLower(r.GetFrom()+" "+r.GetTo()), query)
	})
	l, err := newList(v, func(size int32, token string) (batch[*pb.ListedRedirect], error) {
		from, _ := strconv.Atoi(token)
		from = min(max(from, 0), len(rows))
		b := batch[*pb.ListedRedirect]{Rows: rows[from:], Total: int32(len(rows))}
		if len(b.Rows) > int(size) {
			b.Rows, b.next = b.Rows[:size], strconv.Itoa(from+int(size))
		}
		return b, nil
	})
	if err != nil {
		return err
	}
	l.TooLong = false
	v.Title = "Redirects"
	return v.render("redirects", struct {
		listPage[*pb.ListedRedirect]
		Base string
	}{listPage[*pb.ListedRedirect]{l, redirectStatuses}, v.Form.Base(digest(stored.GetList()))})
}

// editRedirects writes what edit makes of the list as it now stands, so that others' entries stay.
func (v *visit) editRedirects(edit func(*pb.RedirectList) ([]*pb.ListedRedirect, error)) error {
	stored, err := v.redirects()
	if err != nil {
		return err
	}
	next, err := edit(stored.GetList())
	if err != nil {
		return err
	}
	saved, err := v.api.SetRedirects(v.ctx, &pb.SetRedirectsRequest{Resource: v.Name(), List: &pb.RedirectList{Redirects: next}, Etag: stored.GetEtag()})
	if err != nil {
		return err
	}
	return v.done(v.With(), "saved", saved.GetChangeToken())
}

func addRedirect(v *visit) error {
	status, _ := strconv.ParseInt(v.Form.Get("status"), 10, 32)
	return v.editRedirects(func(list *pb.RedirectList) ([]*pb.ListedRedirect, error) {
		return append(list.GetRedirects(), &pb.ListedRedirect{From: v.Form.Get("from"), To: v.Form.Get("to"), Status: int32(status)}), nil
	})
}

func removeRedirect(v *visit) error {
	from := v.Form.Get("entry")
	if ok, err := v.confirmed("Remove this redirect?", "Remove", "Visitors to "+from+" will no longer be sent on."); !ok {
		return err
	}
	return v.editRedirects(func(list *pb.RedirectList) ([]*pb.ListedRedirect, error) {
		return slices.DeleteFunc(list.GetRedirects(), func(r *pb.ListedRedirect) bool { return r.GetFrom() == from }), nil
	})
}

func replaceRedirects(v *visit) error {
	file, _, err := v.file("file")
	if err != nil {
		return err
	}
	domain, _ := hostname.Parse(v.r.PathValue("domain")) // it is zero for a site
	next, err := redirectfile.Parse(file, domain)
	if err != nil {
		return refuse("file", "%v", err)
	}
	return v.editRedirects(func(list *pb.RedirectList) ([]*pb.ListedRedirect, error) {
		if v.Form.Get("base") != digest(list) {
			return nil, errConflict
		}
		if n := len(list.GetRedirects()); n > 0 && !v.Form.checked("discard") {
			return nil, refuse("discard", "the file would take the place of %s; tick the box to agree, and choose the file again", textutil.Count(n, "redirect"))
		}
		return next.GetRedirects(), nil
	})
}

func downloadRedirects(v *visit) error {
	stored, err := v.redirects()
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	v.w.Header().Set("Content-Disposition", `attachment; filename="redirects.csv"`)
	_, _ = v.w.Write(redirectfile.Format(cmp.Or(stored.GetList(), new(pb.RedirectList))))
	return nil
}
