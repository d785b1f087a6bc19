package main

import (
	"errors"

	"golang.org/x/sys/unix"
)

// limitFiles has a process's writes fail beyond an offset in any file. At zero they all
// do, as on a full file system that copies on write. Its log is a pipe, and goes on.
func limitFiles(pid int, size uint64) error {
	err := unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: noLimit}, nil)
	if errors.Is(err, unix.ESRCH) {
		return nil // the process has ended, which the trial's ending reports
	}
	return err
}
