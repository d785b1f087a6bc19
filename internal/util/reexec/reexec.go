// Package reexec replaces the running program in a way that its children and its open files
// outlast.
//
// Linux sends a child its parent-death signal when the thread that forked it ends, not the
// process (https://go.dev/issue/27505), and execve ends every thread but the one that calls it,
// which becomes the main thread. So the main thread does both.
package reexec

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
)

var (
	calls  = make(chan func())
	served sync.Once
)

// Main runs a program, and exits with its result. The main function calls it, having been
// kept on the main thread by [runtime.LockOSThread] in an init function.
func Main(program func() int) {
	served.Do(func() {})
	go func() { os.Exit(program()) }()
	serve()
}

func serve() {
	runtime.LockOSThread()
	for call := range calls {
		call()
	}
}

// onMainThread makes do with any thread that never ends, in a program that does not use [Main].
func onMainThread(f func() error) error {
	served.Do(func() { go serve() })
	result := make(chan error)
	calls <- func() { result <- f() }
	return <-result
}

// Start starts a child that outlasts [Exec].
func Start(cmd *exec.Cmd) error { return onMainThread(cmd.Start) }

// Exec replaces this program with the one at path, which gets the same arguments and
// environment. It returns only if it fails.
func Exec(path string) error {
	return onMainThread(func() error {
		return &os.PathError{Op: "exec", Path: path, Err: syscall.Exec(path, os.Args, os.Environ())}
	})
}

// An FD is a file that is open across [Exec].
type FD int

// Keep returns a duplicate of a file or socket, which the next program can take.
func Keep(c syscall.Conn) (FD, error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return 0, err
	}
	var kept int
	control := raw.Control(func(fd uintptr) { kept, err = syscall.Dup(int(fd)) })
	return FD(kept), errors.Join(control, err)
}

// Take returns the file, which children will not inherit.
func (fd FD) Take() *os.File {
	syscall.CloseOnExec(int(fd))
	return os.NewFile(uintptr(fd), "an inherited file")
}
