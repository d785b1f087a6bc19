package console

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/sitefile"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

func listSites(v *visit) error {
	term, choices := filterOf(v, []choice{{"", "All sites", ""}, {"rejected", "Rejected", "status.state = REJECTED"}, {"shared", "Shared", "shared = true"}})
	fetch := func(size int32, token string) (batch[*pb.Site], error) {
		return v.fetchSites(&pb.ListSitesRequest{Parent: v.tenantName(), Query: strings.TrimSpace(v.Query("q")), Filter: term, PageSize: size, PageToken: token})
	}
	l, err := newList(v, fetch, []column[*pb.Site]{
		{"Site", "name", false, by((*pb.Site).GetName)},
		{"Status", "status", false, by(func(s *pb.Site) string { return statusOf(s).Text })},
		{"Domains", "domains", false, by((*pb.Site).GetDomainCount)},
		{"Version", "version", true, by((*pb.Site).GetVersion)},
		{"Changed", "changed", true, byTime((*pb.Site).GetUpdateTime)},
	}...)
	if err != nil {
		return err
	}
	v.Title = "Sites"
	return v.render("sites", listPage[*pb.Site]{l, choices})
}

func newSite(v *visit) error {
	v.Title = "Create a site"
	return v.render("new-site", nil)
}

func createSite(v *visit) error {
	config := &pb.SiteConfig{Origins: map[string]*pb.Origin{"default": {Url: v.Form.Get("url")}}}
	s, err := v.api.CreateSite(v.ctx, &pb.CreateSiteRequest{Parent: v.tenantTyped("parent"), SiteId: v.Form.Get("site_id"), Site: &pb.Site{Config: config}})
	if err != nil {
		return err
	}
	return v.done(link(s.GetName()), "created", "")
}

// An editor is the page of a site's configuration.
type editor struct {
	Stored string
	// Reviewed is a digest of the text that Changes is of. Only that text can be saved.
	Reviewed string
	Changes  []diffLine
	// Theirs is what others have changed since the page was opened.
	Theirs []diffLine
}

func siteEditor(v *visit) (err error) {
	var e editor
	if v.Form.Conflicted() {
		var base *pb.SiteVersion
		if base, err = v.api.GetSiteVersion(v.ctx, &pb.GetSiteVersionRequest{Name: v.Name() + "/versions/" + v.Form.Get("base")}); err == nil {
			e.Theirs = diff(base.GetConfig(), v.Site.GetConfig())
		}
	}
	return v.showEditor(e)
}

func (v *visit) showEditor(e editor) error {
	stored, err := sitefile.Format(v.Site.GetConfig())
	if err != nil {
		return err
	}
	v.Title, e.Stored = "Configuration", string(stored)
	return v.render("site", e)
}

// writeSite sends the API the configuration that was typed, and puts its faults at their lines.
func (v *visit) writeSite(dryRun bool) (_ *pb.Site, err error) {
	if v.Site, err = v.api.GetSite(v.ctx, &pb.GetSiteRequest{Name: v.Name()}); err != nil {
		return nil, err
	}
	text := v.Form.text("config")
	config, err := sitefile.Parse([]byte(text))
	if err != nil {
		return nil, atLines(text, refuse("config", "%v", err))
	}
	if v.Form.Get("base") != fmt.Sprint(v.Site.GetVersion()) {
		return nil, errConflict
	}
	written, err := v.api.UpdateSite(v.ctx, &pb.UpdateSiteRequest{
		Site: &pb.Site{Name: v.Name(), Etag: v.Site.GetEtag(), Config: config}, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"config"}}, ValidateOnly: dryRun,
	})
	if err != nil {
		return nil, atLines(text, err)
	}
	return written, nil
}

var namedLine = regexp.MustCompile(`^(?:near )?line (\d+)[:,] `)

// atLines finds the line of each fault of a site file.
func atLines(text string, err error) error {
	f, lines := failureOf(err), strings.Split(text, "\n")
	documents, _ := sitefile.Documents([]byte(text), sitefile.MaxBytes) // with none, the fault names its own line
	for i := range f.Faults {
		at := &f.Faults[i]
		if named := namedLine.FindStringSubmatch(at.Text); named != nil {
			at.Line, _ = strconv.Atoi(named[1])
			at.Text = at.Text[len(named[0]):]
		} else if path, ok := strings.CutPrefix(at.Path, "site.config."); ok && len(documents) > 0 {
			at.Line, at.Text = documents[0].LineOf(path), path+": "+at.Text
		}
		if at.Line > 0 && at.Line <= len(lines) {
			at.Source = textutil.Clip(lines[at.Line-1], 200)
		}
	}
	return f
}

func reviewSite(v *visit) error {
	proposed, err := v.writeSite(true)
	if err != nil {
		return err
	}
	return v.showEditor(editor{Reviewed: digestOf([]byte(v.Form.text("config"))), Changes: diff(v.Site.GetConfig(), proposed.GetConfig())})
}

func saveSite(v *visit) error {
	if v.Form.Get("reviewed") != digestOf([]byte(v.Form.text("config"))) { // it has been edited since
		return reviewSite(v)
	}
	s, err := v.writeSite(false)
	if err != nil {
		return err
	}
	return v.done(v.With(), "saved", s.GetChangeToken())
}

func deleteSite(v *visit) error {
	if _, err := v.api.DeleteSite(v.ctx, &pb.DeleteSiteRequest{Name: v.Name(), Etag: v.Form.Get("etag"), ValidateOnly: !v.Form.checked("confirmed")}); err != nil {
		return err
	}
	if ok, err := v.confirmed("Delete "+short(v.Name())+"?", "Delete", "Its configuration, all its versions, its policies and its redirects will be erased.", "It cannot be restored."); !ok {
		return err
	}
	return v.done(link(v.tenantName())+"/sites", "deleted", "")
}

type versionsPage struct {
	All    []*pb.SiteVersion
	Chosen *pb.SiteVersion
	// Changes are those that the chosen version made, and Undoing those that a rollback to it would.
	Changes, Undoing []diffLine
}

func siteVersions(v *visit) error {
	resp, err := v.api.ListSiteVersions(v.ctx, &pb.ListSiteVersionsRequest{Parent: v.Name()})
	if err != nil {
		return err
	}
	p := versionsPage{All: resp.GetSiteVersions()}
	for i, version := range p.All {
		if i == 0 || fmt.Sprint(version.GetVersion()) == v.Query("version") {
			p.Chosen = version
		}
	}
	var earlier *pb.SiteConfig
	for _, version := range p.All {
		if earlier == nil && version.GetVersion() < p.Chosen.GetVersion() {
			earlier = version.GetConfig()
		}
	}
	p.Changes, p.Undoing = diff(earlier, p.Chosen.GetConfig()), diff(v.Site.GetConfig(), p.Chosen.GetConfig())
	v.Title = "Versions"
	return v.render("versions", p)
}

func rollBackSite(v *visit) error {
	version, err := strconv.ParseInt(v.Form.Get("version"), 10, 64)
	if err != nil {
		return refuse("version", "choose a version")
	}
	s, err := v.api.RollbackSite(v.ctx, &pb.RollbackSiteRequest{Name: v.Name(), Version: version, Etag: v.Form.Get("base")})
	if err != nil {
		return err
	}
	return v.done(v.With("version", ""), "rolled-back", s.GetChangeToken())
}

// A diffLine is one of a unified diff. Its kind is "added", "removed", "gap" or "same".
type diffLine struct{ Kind, Text string }

// diff compares two configurations or policies as their files would read.
func diff(before, after proto.Message) (lines []diffLine) {
	file := func(m proto.Message) string {
		if proto.Size(m) == 0 {
			return ""
		}
		text, _ := sitefile.Format(m) // it has come from the API
		return string(text)
	}
	for line := range strings.Lines(udiff.Unified("", "", file(before), file(after))) {
		switch kind := map[byte]string{'+': "added", '-': "removed", '@': "gap", ' ': "same"}[line[0]]; {
		case kind == "gap":
			lines = append(lines, diffLine{kind, "⋯"})
		case len(lines) > 0: // the first gap ends the header
			lines = append(lines, diffLine{kind, textutil.Printable(strings.TrimSuffix(line, "\n"))})
		}
	}
	if len(lines) > 0 {
		lines = lines[1:]
	}
	return lines
}
