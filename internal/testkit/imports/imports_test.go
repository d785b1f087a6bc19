package imports

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"iter"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/shingle-proxy/shingle/"

// base is what every subject after these may import.
const base = "api internal/util internal/model/hostname internal/certs internal/model internal/telemetry "

// subjects are folders, with the others that each may import. A package belongs to the longest
// one that it lies in. Each may name only earlier ones, so imports go one way.
var subjects = []struct{ folder, uses string }{
	{"api", ""},
	{"examples", "api"},
	{"internal/util", ""},
	{"internal/model/hostname", ""},
	{"internal/certs", "internal/util internal/model/hostname"},
	{"internal/model", "api internal/model/hostname internal/certs"},
	{"internal/telemetry", "internal/util"},
	{"internal/site", base},
	{"internal/envoy", base + "internal/site"},
	{"store", base + "internal/site"},
	{"shard", base + "store"},
	{"ondemand", base + "internal/envoy"},
	{"router", base + "internal/site internal/envoy ondemand"},
	{"internal/acme/challenge", base + "store"},
	{"internal/ownership", base + "internal/site store shard internal/acme/challenge"},
	{"internal/acme", base + "store shard internal/acme/challenge internal/ownership"},
	{"internal/traffic", base + "internal/envoy store"},
	{"internal/admin/shape", ""},
	{"internal/admin", base + "internal/site internal/envoy store internal/ownership internal/acme internal/traffic internal/admin/shape"},
	{"internal/cli", base + "internal/site internal/admin/shape"},
	{"internal/console", base + "internal/site internal/cli"},
}

// wiring puts the subjects together, and may import any of them. None of them may import it.
var wiring = []string{"internal/node", "cmd", "deploy", "loadtest", "internal/testkit"}

func within(pkg, folder string) bool { return pkg == folder || strings.HasPrefix(pkg, folder+"/") }

func subjectOf(pkg string) (folder, uses string) {
	for _, s := range subjects {
		if within(pkg, s.folder) && len(s.folder) > len(folder) {
			folder, uses = s.folder, s.uses
		}
	}
	return folder, uses
}

// sources yields the package and the syntax of every file but tests, and packages that serve tests.
func sources(t *testing.T) iter.Seq2[string, *ast.File] {
	t.Helper()
	const root = "../../.."
	return func(yield func(string, *ast.File) bool) {
		err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.IsDir() && name != "." && (name == "bin" || name[0] == '.' || strings.HasSuffix(name, "test")):
				return fs.SkipDir
			case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
				return nil
			}
			file, err := parser.ParseFile(token.NewFileSet(), path.Join(root, name), nil, parser.SkipObjectResolution)
			if err == nil && !yield(path.Dir(name), file) {
				return fs.SkipAll
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func importsOf(file *ast.File) (paths []string) {
	for _, spec := range file.Imports {
		paths = append(paths, strings.Trim(spec.Path.Value, `"`))
	}
	return paths
}

func TestSubjectsNameOnlyEarlierOnes(t *testing.T) {
	earlier := make(map[string]bool)
	for _, s := range subjects {
		for used := range strings.FieldsSeq(s.uses) {
			if !earlier[used] {
				t.Errorf("%s may import %s, which is not listed before it", s.folder, used)
			}
		}
		earlier[s.folder] = true
	}
}

func TestImportsGoOneWay(t *testing.T) {
	seen := make(map[string]bool)
	for pkg, file := range sources(t) {
		if slices.ContainsFunc(wiring, func(folder string) bool { return within(pkg, folder) }) {
			continue
		}
		own, uses := subjectOf(pkg)
		seen[own] = true
		for _, imported := range importsOf(file) {
			ours, isOurs := strings.CutPrefix(imported, module)
			other, _ := subjectOf(ours)
			switch {
			case own == "":
				t.Errorf("%s is in no subject", pkg)
			case isOurs && other != own && !slices.Contains(strings.Fields(uses), other):
				t.Errorf("%s imports %s, and %s may import only: %s", pkg, ours, own, uses)
			case strings.HasPrefix(imported, "go.etcd.io/etcd/") && own != "store":
				t.Errorf("%s imports %s, and only the store speaks to etcd", pkg, imported)
			}
		}
	}
	if len(seen) != len(subjects) {
		t.Errorf("only %d of %d subjects have any source", len(seen), len(subjects))
	}
}

func TestTheStreamCannotDoIO(t *testing.T) {
	allowed := strings.Fields(`cmp container/heap container/list encoding/json fmt iter maps slices strconv strings time unique
		github.com/cespare/xxhash/v2 github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3`)
	for ours := range strings.FieldsSeq("envoy/render model model/hostname util/recent util/textutil util/timeutil") {
		allowed = append(allowed, module+"internal/"+ours)
	}
	clockOrOutput := regexp.MustCompile(`^(time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)|fmt\.Print.*)$`)
	files := 0
	for pkg, file := range sources(t) {
		if pkg != "ondemand/delta" {
			continue
		}
		files++
		for _, imported := range importsOf(file) {
			if !slices.Contains(allowed, imported) {
				t.Errorf("%s imports %s", pkg, imported)
			}
		}
		for node := range ast.Preorder(file) {
			if selector, ok := node.(*ast.SelectorExpr); ok && clockOrOutput.MatchString(types.ExprString(selector)) {
				t.Errorf("%s uses %s", pkg, types.ExprString(selector))
			}
		}
	}
	if files == 0 {
		t.Error("the package has moved")
	}
}
