package apply

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// StdinPath stands for standard input.
	StdinPath = "-"
	// maxBytes bounds all the files together, and what the aliases of each expand to.
	maxBytes = 64 << 20
)

var errTooLarge = fmt.Errorf("the files come to more than the limit of %d MiB; divide them among several managers", maxBytes>>20)

// The endings of the files that are read.
var (
	documentEndings = []string{".yaml", ".yml", ".json"}
	sheetEndings    = []string{".csv", ".tsv"}
)

func endsIn(path string, endings []string) bool {
	return slices.Contains(endings, strings.ToLower(filepath.Ext(path)))
}

// A file is one that has been found in a folder, or named by the command or by another file.
type file struct {
	path     string // as the user knows it
	data     []byte
	included bool // by a resource, so it is no list of resources itself
}

func (f *file) String() string {
	if f.path == StdinPath {
		return "standard input"
	}
	return f.path
}

// A shelf reads each file once, whatever the path by which it is reached.
type shelf struct {
	listed  []*file          // those that may list resources, in order
	sheets  []string         // the paths of the CSV files in folders
	files   map[string]*file // by real path
	folders map[string]bool  // likewise
	size    int
}

func newShelf() *shelf { return &shelf{files: make(map[string]*file), folders: make(map[string]bool)} }

// add lists a file, or the YAML and JSON beneath a folder. It follows links, as whatever it
// passed over would be pruned.
func (s *shelf) add(path string) error {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		f, err := s.open(path)
		if err == nil && !slices.Contains(s.listed, f) {
			s.listed = append(s.listed, f)
		}
		return err
	}
	if s.folders[realPath(path)] {
		return nil
	}
	s.folders[realPath(path)] = true
	entries, err := os.ReadDir(path)
	if err != nil {
		return pathError(path, err)
	}
	for _, entry := range entries {
		child := filepath.Join(path, entry.Name())
		switch info, err := os.Stat(child); {
		case strings.HasPrefix(entry.Name(), "."):
		case err != nil, info.IsDir(), endsIn(child, documentEndings):
			if err := s.add(child); err != nil {
				return err
			}
		case endsIn(child, sheetEndings):
			s.sheets = append(s.sheets, child)
		}
	}
	return nil
}

func (s *shelf) open(path string) (*file, error) {
	key := realPath(path)
	if f := s.files[key]; f != nil {
		return f, nil
	}
	r, err := os.Open(path)
	if err != nil {
		return nil, pathError(path, err)
	}
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, int64(maxBytes-s.size+1)))
	if s.size += len(data); err == nil && s.size > maxBytes {
		err = errTooLarge
	}
	if err != nil {
		return nil, pathError(path, err)
	}
	s.files[key] = &file{path: path, data: data}
	return s.files[key], nil
}

// include opens a file that another names. A fault would quote it, so it cannot be just any file, such as a token's.
func (s *shelf) include(by *file, path string, endings []string) (*file, error) {
	if !endsIn(path, endings) {
		return nil, fmt.Errorf("%.40q is taken for the path of a file, which must end in %s", path, strings.Join(endings, " or "))
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(by.path), path)
	}
	f, err := s.open(path)
	if err != nil {
		return nil, err
	}
	if f == by {
		return nil, errors.New("a file cannot be a part of itself")
	}
	f.included = true
	return f, nil
}

// unusedSheets returns the CSV files in folders that no resource names.
func (s *shelf) unusedSheets() []string {
	return slices.DeleteFunc(s.sheets, func(path string) bool { return s.files[realPath(path)] != nil })
}

func realPath(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	path, _ = filepath.Abs(path) // which fails only where opening the file would
	return path
}

func pathError(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("%s: %w", path, err)
}
