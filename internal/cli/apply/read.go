package apply

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/sitefile"
)

const managerKey = "manager"

// Input says where the files are.
type Input struct {
	// Paths are files and folders. Stdin is the content of [StdinPath].
	Paths []string
	Stdin []byte
	// Manager, if it is set, takes the place of the one that the files name.
	Manager string
	// Getenv gives the variables that secrets refer to.
	Getenv func(string) string
}

// Files are what has been read: at least one resource, and none twice.
type Files struct {
	// Manager is who the resources are to belong to.
	Manager string
	// Unused are the CSV files that lie in a folder, and that no resource names.
	Unused []string

	resources []*resource // in the order in which they can be written
	byName    map[name]*resource
}

// A place is a part of a file.
type place struct {
	file *file
	sitefile.Node
}

func (p place) String() string { return fmt.Sprintf("%s: line %d", p.file, p.Line()) }

// A reader reads the resources of one file.
type reader struct {
	*shelf
	file   *file
	getenv func(string) string

	hasList   bool
	managers  []place
	resources []*resource
	faults    []error // each starts with its file
}

// Read reads all the files, or fails with [*Faults].
func Read(in Input) (*Files, error) {
	s, faults := newShelf(), new(Faults)
	for _, path := range in.Paths {
		if path == StdinPath {
			s.listed = append(s.listed, &file{path: path, data: in.Stdin})
		} else if err := s.add(path); err != nil {
			faults.addf(codes.InvalidArgument, "%v", err)
			return nil, faults
		}
	}
	var readers []*reader
	for _, f := range s.listed {
		r := &reader{shelf: s, file: f, getenv: in.Getenv}
		r.read()
		readers = append(readers, r)
	}

	files := &Files{Unused: s.unusedSheets(), byName: make(map[name]*resource)}
	var managers []place
	for _, r := range readers {
		// Only now is it known which are the site files and policy files of others.
		if r.file.included && !r.hasList {
			continue
		}
		for _, err := range r.faults {
			faults.addf(codes.InvalidArgument, "%v", err)
		}
		managers, files.resources = append(managers, r.managers...), append(files.resources, r.resources...)
	}
	files.index(faults)
	if faults.count == 0 && len(files.resources) == 0 {
		faults.addf(codes.InvalidArgument, "there is no resource in the files, and an empty input is never applied; a folder is searched for .yaml, .yml and .json")
	}
	if files.Manager = in.Manager; in.Manager == "" && faults.count == 0 {
		files.Manager = oneManager(managers, faults)
	}
	return files, faults.err()
}

// oneManager has no default to offer, as two repositories that shared one would prune each other.
func oneManager(named []place, faults *Faults) (manager string) {
	if len(named) == 0 {
		faults.addf(codes.InvalidArgument, "the files name no manager; add a line such as `manager: platform` to one of them, with a name that no other set of files has")
	}
	for _, p := range named {
		switch text, _ := p.Text(); {
		case !model.ValidID(text):
			faults.addf(codes.InvalidArgument, "%s: manager: %v", p, errID)
		case manager != "" && text != manager:
			faults.addf(codes.InvalidArgument, "%s: the manager is %q here, and %q at %s; apply each manager's files by themselves", p, text, manager, named[0])
		default:
			manager = text
		}
	}
	return manager
}

var errID = errors.New("must have from 1 to 63 lower-case letters, digits and inner hyphens")

// index puts the resources in order, and notes those that contradict an earlier one.
func (f *Files) index(faults *Faults) {
	verified := make(map[string]*resource) // by hostname
	for _, r := range f.resources {
		if first := f.byName[r.name]; first != nil {
			faults.addf(codes.InvalidArgument, "%s: %s is also at %s; keep one", r.at, r.name, first.at)
			continue
		}
		f.byName[r.name] = r
		if !r.declared.GetDomain().GetVouched() {
			continue
		}
		if first := verified[r.name.id]; first != nil {
			faults.addf(codes.InvalidArgument, "%s: %s is verified for tenant %s at %s, and only one tenant can have it", r.at, r.name.id, first.name.tenant, first.at)
		}
		verified[r.name.id] = r
	}
	slices.SortStableFunc(f.resources, func(a, b *resource) int {
		return cmp.Or(cmp.Compare(a.name.kind, b.name.kind), cmp.Compare(a.turn(), b.turn()))
	})
}

// turn orders domains. A wildcard proves the names that are added after it, and one that redirects
// would be taken for a loop until its target exists.
func (r *resource) turn() int {
	switch wildcard, redirects := strings.HasPrefix(r.name.id, "*."), r.declared.GetDomain().GetRedirect() != nil; {
	case wildcard && !redirects:
		return 0
	case !redirects:
		return 1
	case !wildcard:
		return 2
	}
	return 3
}

// note records an error of a file's nodes, and reports whether there was none.
func (r *reader) note(in *file, err error) (ok bool) {
	if err != nil {
		r.faults = append(r.faults, fmt.Errorf("%s: %w", in, err))
	}
	return err == nil
}

func (r *reader) read() {
	documents, err := sitefile.Documents(r.file.data, maxBytes)
	// A template that fails leaves a file without even a comment, and what it had would be pruned.
	if err == nil && len(documents) == 0 && !bytes.Contains(r.file.data, []byte("#")) {
		err = errors.New("it is empty, and an empty input is never applied")
	}
	if !r.note(r.file, err) {
		return
	}
	for _, document := range documents {
		fields, err := document.Fields()
		r.note(r.file, err)
		for _, f := range fields {
			r.section(f)
		}
	}
}

var sections = []string{managerKey, policyKey, tenantKind.list(), siteKind.list(), domainKind.list(), webhookKind.list()}

func (r *reader) section(f sitefile.Field) {
	switch at := (place{r.file, f.Node}); {
	case strings.HasPrefix(f.Key, "x-"): // a place for anchors, as in Compose
	case !slices.Contains(sections, f.Key):
		r.note(r.file, f.Unknown(sections))
	case f.Key == managerKey:
		r.managers = append(r.managers, at)
	case f.Key == policyKey:
		res, p := &resource{at: at, declared: new(shinglev1.Declaration)}, new(shinglev1.Policy)
		res.declared.Resource = &shinglev1.Declaration_DeploymentPolicy{DeploymentPolicy: p}
		if r.policy(res, f, p) {
			r.resources = append(r.resources, res)
		}
	case !f.IsNull():
		r.hasList = true
		items, err := f.Items()
		r.note(r.file, err)
		for _, item := range items {
			r.resource(kind(slices.Index(nouns[:], strings.TrimSuffix(f.Key, "s"))), item)
		}
	}
}
