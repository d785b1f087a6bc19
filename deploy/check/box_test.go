//go:build deploy

package check

import (
	"crypto/tls"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc/envoytest"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

// A box stands in for a container. It runs commands as ordinary processes, with each path
// moved beneath a root in which mounts are links, and each address moved to loopback.
type box struct {
	t           *testing.T
	name, image string
	root        string
	readOnly    []string // the volumes that are mounted so
	env         []string
	// mapAddress returns what stands for a host and port.
	mapAddress func(scheme, address string) string
	// next gets the paths that this box has no mount for, as this one writes its configuration.
	next    *box
	process *harness.Process
}

func newBox(t *testing.T, name, image string) *box {
	t.Helper()
	b := &box{t: t, name: name, image: image, root: t.TempDir()}
	t.Cleanup(func() {
		check(t, filepath.WalkDir(b.root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				t.Errorf("%s wrote %s, on its read-only root", name, strings.TrimPrefix(path, b.root))
			}
			return err
		}))
	})
	return b
}

func (b *box) mount(volume, path string, readOnly bool) {
	check(b.t, os.MkdirAll(filepath.Dir(b.root+path), 0o755))
	check(b.t, os.Symlink(volume, b.root+path))
	if readOnly {
		b.readOnly = append(b.readOnly, volume)
	}
}

// mounted reports whether path is in a mount, or has one in it.
func (b *box) mounted(path string) bool {
	if _, err := os.Lstat(b.root + path); err == nil {
		return true
	}
	for ; path != "/"; path = filepath.Dir(path) {
		if _, err := os.Readlink(b.root + path); err == nil {
			return true
		}
	}
	return false
}

var addressPattern = regexp.MustCompile(`^(?:(\w+://)([^/]+)(/.*)?|([\w.-]+:\d+|\[[:\w]+\]:\d+))$`)

// translate maps the paths and addresses in a word, a --flag=VALUE or a VARIABLE=VALUE.
func (b *box) translate(word string) string {
	name := word[:strings.Index(word, "=")+1]
	items := strings.Split(word[len(name):], ",")
	for i, item := range items {
		switch url := addressPattern.FindStringSubmatch(item); {
		case url != nil:
			items[i] = url[1] + b.mapAddress(url[1], url[2]+url[4]) + url[3]
		case !strings.HasPrefix(item, "/"):
		case b.mounted(item):
			items[i] = b.root + item
		case b.next != nil && b.next.mounted(item):
			items[i] = b.next.root + item
		default:
			b.t.Fatalf("%s has no mount for %s", b.name, word)
		}
	}
	return name + strings.Join(items, ",")
}

// command returns what runs argv in the box. The program must be its image's, or in a mount.
func (b *box) command(argv ...string) *exec.Cmd {
	var cmd *exec.Cmd
	switch program := argv[0]; {
	case program == "shingle" && b.image == shingleImage:
		cmd = exec.Command(shingleBinary)
	case program == "/usr/local/bin/envoy" && strings.HasPrefix(b.image, envoyImage):
		cmd = exec.Command(envoytest.Path(b.t))
	case b.mounted(program):
		cmd = exec.Command(b.root + program)
	default:
		b.t.Fatalf("the image %s of %s has no %s", b.image, b.name, program)
	}
	for _, arg := range argv[1:] {
		cmd.Args = append(cmd.Args, b.translate(arg))
	}
	cmd.Dir, cmd.Env = b.root, []string{"HOME=" + b.root, "TMPDIR=" + b.root + "/no-tmp"}
	for _, variable := range b.env {
		cmd.Env = append(cmd.Env, b.translate(variable))
	}
	return cmd
}

func (b *box) exec(argv ...string) (string, error) { return output(b.command(argv...)) }

// start runs the box's main process. What it mounts read-only must be complete by now.
func (b *box) start(argv ...string) {
	before := b.listReadOnly()
	b.t.Cleanup(func() {
		if after := b.listReadOnly(); !slices.Equal(before, after) {
			b.t.Errorf("%s has changed its read-only volumes from %s to %s", b.name, before, after)
		}
	})
	b.process = start(b.t, b.name, b.command(argv...))
}

func (b *box) listReadOnly() (paths []string) {
	for _, volume := range b.readOnly {
		paths = append(paths, must(filepath.Glob(volume+"/*"))(b.t)...)
	}
	return paths
}

// stop sends SIGTERM, after which the process must end cleanly.
func (b *box) stop() {
	expectRunning(b.t, b.name, b.process)
	check(b.t, syscall.Kill(b.process.PID(), syscall.SIGTERM))
	select {
	case <-b.process.Done():
		check(b.t, b.process.Stop())
	case <-time.After(patience):
		b.t.Fatalf("%s does not stop", b.name)
	}
}

func expectRunning(t *testing.T, name string, p *harness.Process) {
	t.Helper()
	select {
	case <-p.Done():
		t.Fatalf("%s has ended", name)
	default:
	}
}

// A network gives each port of each host one on loopback.
type network struct {
	t     *testing.T
	addrs map[string]string
	// tlsNames has the addresses that stand for names in https URLs, with those names.
	tlsNames map[string]string
}

func newNetwork(t *testing.T) network {
	t.Helper()
	return network{t, map[string]string{}, map[string]string{}}
}

func (n network) addr(host, port string) string {
	key := net.JoinHostPort(host, port)
	if n.addrs[key] == "" {
		n.addrs[key] = freeAddr(n.t)
	}
	return n.addrs[key]
}

// verifyTLSNames checks what clients would have, had they dialled the names.
func (n network) verifyTLSNames() {
	for addr, name := range n.tlsNames {
		conn := must(tls.Dial("tcp", addr, &tls.Config{InsecureSkipVerify: true}))(n.t) // the clients have checked the chain
		check(n.t, conn.ConnectionState().PeerCertificates[0].VerifyHostname(name))
		conn.Close()
	}
}

func isOwn(host string) bool { return host == "0.0.0.0" || host == "::" || host == "127.0.0.1" }

// listensToOthers reports whether a command line opens a port on more than loopback.
func listensToOthers(argv []string, port string) bool {
	return slices.ContainsFunc(argv, func(word string) bool {
		return strings.HasSuffix(word, "=0.0.0.0:"+port) || strings.HasSuffix(word, "=[::]:"+port)
	})
}

func connect(addr string) error {
	conn, err := net.DialTimeout("tcp", addr, patience)
	if err != nil {
		return err
	}
	return conn.Close()
}
