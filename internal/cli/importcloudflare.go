package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/shingle-proxy/shingle/internal/cli/cloudflare"
)

// readCloudflare reads all the pages before any is imported, so a file that is not one changes nothing.
func (j *importJob) readCloudflare(ctx context.Context, paths []string) (*cloudflare.List, error) {
	list, done := new(cloudflare.List), make(chan error, 1)
	go func() { // a read of a terminal or a pipe cannot be stopped
		var err error
		for i := 0; i < len(paths) && err == nil; i++ {
			err = j.addPages(list, paths[i])
		}
		done <- err
	}()
	select {
	case err := <-done:
		return list, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// addPages reads a file, standard input, or the .json files of a folder.
func (j *importJob) addPages(list *cloudflare.List, path string) error {
	file := j.env.Stdin
	if path == stdinPath {
		j.stdinRead = true
	} else {
		opened, err := os.Open(path)
		if err != nil {
			return usagef("%s: %w", path, errors.Unwrap(err))
		}
		defer opened.Close()
		if modeOf(opened).IsDir() {
			return j.addFolder(list, path)
		}
		file = opened
	}
	if err := list.Read(fileLabel(path), file); err != nil {
		return usagef("%s: %w", fileLabel(path), err)
	}
	return nil
}

func (j *importJob) addFolder(list *cloudflare.List, dir string) error {
	files, err := os.ReadDir(dir)
	if err != nil {
		return UsageError(err)
	}
	found := false
	for _, file := range files {
		// macOS leaves a ._NAME beside each file that it copies or archives.
		if name := file.Name(); file.Type() != fs.ModeDir && name[0] != '.' && strings.EqualFold(filepath.Ext(name), ".json") {
			found = true
			if err := j.addPages(list, filepath.Join(dir, name)); err != nil {
				return err
			}
		}
	}
	if !found {
		return usagef("%s has no .json files", dir)
	}
	return nil
}
