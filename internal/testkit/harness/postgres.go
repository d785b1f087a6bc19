package harness

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// nobody is the user that runs PostgreSQL for root, whom it refuses.
const nobody = 65534

// Postgres is a PostgreSQL server on loopback, from the programs on PATH.
type Postgres struct {
	Addr netip.AddrPort

	dir, bin string
	process  *Process
}

// StartPostgres starts an empty one. The caller closes it.
func StartPostgres(ctx context.Context) (*Postgres, error) {
	program, err := exec.LookPath("postgres")
	if err == nil {
		program, err = filepath.EvalSymlinks(program)
	}
	if err != nil {
		return nil, fmt.Errorf("put PostgreSQL's programs on PATH, as .ci/run does: %w", err)
	}
	p := &Postgres{bin: filepath.Dir(program)}
	if p.dir, err = os.MkdirTemp("", "shingle-postgres"); err != nil {
		return nil, err
	}
	if err := p.create(ctx); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func (p *Postgres) create(ctx context.Context) error {
	if os.Geteuid() == 0 {
		if err := os.Chown(p.dir, nobody, nobody); err != nil {
			return err
		}
	}
	if out, err := p.command("initdb", "-U", "shingle", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync").CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w: %s", err, out)
	}
	if err := Reserve(&p.Addr); err != nil {
		return err
	}
	return p.Start(ctx)
}

func (p *Postgres) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, name), append([]string{"-D", p.dir}, args...)...)
	cmd.Dir = p.dir
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

// URL returns that of its database.
func (p *Postgres) URL() string {
	return fmt.Sprintf("postgres://shingle@%s/postgres?sslmode=disable", p.Addr)
}

// Start starts one that has been stopped, and waits until it serves.
func (p *Postgres) Start(ctx context.Context) (err error) {
	p.process, err = Start(p.command("postgres", "-h", p.Addr.Addr().String(), "-p", fmt.Sprint(p.Addr.Port()), "-k", ""))
	if err != nil {
		return err
	}
	return p.process.Await(ctx, "ready to accept connections", 1)
}

// Stop ends it and its sessions at once, as a crash would.
func (p *Postgres) Stop() {
	if p.process != nil && syscall.Kill(p.process.PID(), syscall.SIGQUIT) == nil {
		<-p.process.done
	}
	p.process = nil
}

// Close stops it, and removes its data.
func (p *Postgres) Close() error {
	p.Stop()
	return os.RemoveAll(p.dir)
}
