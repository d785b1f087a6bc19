package certfiles

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A storage holds Caddy's files, under keys such as "certificates/ISSUER/NAME/NAME.crt".
type storage interface {
	// read fails with [fs.ErrNotExist] if there is no such key.
	read(key string) ([]byte, error)
	// list yields what lies directly beneath dir, in no order. Nothing does if there is no such dir.
	list(dir string) iter.Seq2[string, error]
	io.Closer
}

// A tree is Caddy's storage as a folder.
type tree string

func (t tree) read(key string) ([]byte, error) { return readFile(filepath.Join(string(t), key)) }

func (t tree) list(dir string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		folder, err := os.Open(filepath.Join(string(t), dir))
		if err == nil {
			defer folder.Close()
		}
		for err == nil {
			var names []string
			names, err = folder.Readdirnames(1024)
			for _, name := range names {
				if !strings.HasPrefix(name, ".") && !yield(name, nil) {
					return
				}
			}
		}
		if !errors.Is(err, io.EOF) && !isMissing(err) {
			yield("", err)
		}
	}
}

func (tree) Close() error { return nil }

// An archive is Caddy's storage as a tar file. It is read where it lies, so that no key
// is copied to another place on disk, and costs 16 bytes of memory for each file.
type archive struct {
	file    *os.File
	size    int64
	seed    maphash.Seed
	entries []entry             // in the order of their hashes
	folders map[string][]string // what is in each, but for the issuers' folders of certificates
}

type entry struct {
	hash   uint64 // of the key
	offset int64  // of the header
}

const (
	tarBlock   = 512
	maxFolders = 10_000
)

// archiveKey finds the key in the name of a file that matters. An archive that tar made
// has more folders above it.
var archiveKey = regexp.MustCompile(`(?:^|/)(certificates/[^/]+/[^/]+/[^/.][^/]*\.(?:crt|key|json)|acme/[^/]+/users/[^/]+/[^/.][^/]*\.(?:json|key))$`)

func indexArchive(ctx context.Context, file *os.File, size int64) (*archive, error) {
	a := &archive{file: file, size: size, seed: maphash.MakeSeed(), folders: make(map[string][]string)}
	r := io.NewSectionReader(file, 0, size)
	files := tar.NewReader(r)
	for offset := int64(0); ctx.Err() == nil; {
		header, err := files.Next()
		switch {
		case errors.Is(err, io.EOF) && offset+tarBlock <= size: // else it lacks the blocks that end it
			slices.SortFunc(a.entries, func(x, y entry) int { return cmp.Compare(x.hash, y.hash) })
			return a, nil
		case err != nil && offset == 0:
			return nil, errors.New("it is neither a folder nor a plain tar archive, as `caddy storage export` writes; if it is compressed, unpack it")
		case err != nil:
			return nil, errors.New("the archive is damaged or cut short; export it again")
		}
		if m := archiveKey.FindStringSubmatch(header.Name); m != nil && header.Typeflag == tar.TypeReg {
			a.entries = append(a.entries, entry{maphash.String(a.seed, m[1]), offset})
			if err := a.addFolders(m[1]); err != nil {
				return nil, err
			}
		}
		content, _ := r.Seek(0, io.SeekCurrent) // which cannot fail
		offset = content + (header.Size+tarBlock-1)/tarBlock*tarBlock
	}
	return nil, ctx.Err()
}

func (a *archive) addFolders(key string) error {
	if strings.HasPrefix(key, certificatesKey) {
		key = path.Dir(path.Dir(key))
	}
	for dir := path.Dir(key); dir != "."; key, dir = dir, path.Dir(dir) {
		if name := path.Base(key); !slices.Contains(a.folders[dir], name) {
			a.folders[dir] = append(a.folders[dir], name)
		}
		if len(a.folders)+len(a.folders[dir]) > maxFolders {
			return fmt.Errorf("the archive has more than %d issuers and accounts", maxFolders)
		}
	}
	return nil
}

// open returns the key and the content of the file whose header is at offset.
func (a *archive) open(offset int64) (string, io.Reader, error) {
	files := tar.NewReader(io.NewSectionReader(a.file, offset, a.size-offset))
	header, err := files.Next()
	if err != nil {
		return "", nil, fmt.Errorf("read the archive: %w", err)
	}
	m := archiveKey.FindStringSubmatch(header.Name)
	if m == nil {
		return "", nil, errors.New("the archive has changed since it was opened")
	}
	return m[1], files, nil
}

func (a *archive) read(key string) ([]byte, error) {
	hash := maphash.String(a.seed, key)
	i, _ := slices.BinarySearchFunc(a.entries, hash, func(e entry, hash uint64) int { return cmp.Compare(e.hash, hash) })
	for ; i < len(a.entries) && a.entries[i].hash == hash; i++ {
		switch found, content, err := a.open(a.entries[i].offset); {
		case err != nil:
			return nil, err
		case found == key:
			return io.ReadAll(io.LimitReader(content, maxFileBytes))
		}
	}
	return nil, fs.ErrNotExist
}

func (a *archive) list(dir string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for _, name := range a.folders[dir] {
			if !yield(name, nil) {
				return
			}
		}
		if path.Dir(dir) != certificatesKey {
			return
		}
		for files := tar.NewReader(io.NewSectionReader(a.file, 0, a.size)); ; {
			header, err := files.Next()
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield("", fmt.Errorf("read the archive: %w", err))
				}
				return
			}
			name := path.Base(path.Dir(header.Name))
			if strings.HasSuffix(header.Name, path.Join(dir, name, name+".crt")) && !yield(name, nil) {
				return
			}
		}
	}
}

func (a *archive) Close() error { return a.file.Close() }
