package keyfile

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/internal/util/wholefile"
)

// Add appends a new key to the file at path, and returns its id.
func Add(path string) (id string, err error) {
	line := New()
	keys, err := Parse(line)
	if err != nil {
		return "", err
	}
	return ID(keys[0]), edit(path, func(text string, _ [][]byte) (string, error) {
		return strings.TrimRight(text, "\n") + "\n" + string(line), nil
	})
}

// Retire moves a key from the file at path to a file of its own beside it, whose path it returns.
func Retire(path, id string) (kept string, err error) {
	kept = path + ".retired-" + id
	return kept, edit(path, func(text string, keys [][]byte) (string, error) {
		i := slices.IndexFunc(keys, func(key []byte) bool { return ID(key) == id })
		if i < 0 {
			return "", fmt.Errorf("key file %s: it does not hold key %q", path, id)
		}
		err := create(kept, append(base64.StdEncoding.AppendEncode(nil, keys[i]), '\n'))
		if errors.Is(err, fs.ErrExist) {
			if there, _ := Read(kept); len(there) > 0 && bytes.Equal(there[0], keys[i]) {
				err = nil
			}
		}
		return strings.Join(slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool {
			key, _ := base64.StdEncoding.DecodeString(strings.TrimSpace(line))
			return bytes.Equal(key, keys[i])
		}), "\n"), err
	})
}

// edit replaces a key file, unless the result would be none.
func edit(path string, change func(text string, keys [][]byte) (string, error)) error {
	content, keys, err := read(path)
	if err != nil {
		return err
	}
	text, err := textutil.Decode(content)
	if err != nil {
		return err
	}
	text, err = change(text, keys)
	if err != nil {
		return err
	}
	if _, err := Parse([]byte(text)); err != nil || len(text) > maxFile {
		return fmt.Errorf("key file %s: it would have no key, or be larger than %d KiB", path, maxFile>>10)
	}
	return wholefile.Write(path, func(w io.Writer) error {
		_, err := io.WriteString(w, text)
		return err
	})
}
