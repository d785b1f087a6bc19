package cache

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/link"
)

// lockWait is how long a process that is on its way out may keep the file.
const lockWait = time.Second

// The file has one bucket, whose name is its format. In it is a [link.Answer] under the
// blinded key of each record, and [reached] under a key of its own. All are sealed.
var bucketName, reachedKey = []byte("v1"), []byte("reached")

// knowsDeployment follows [reached] in a file whose writer knew that the deployment can have a record.
const knowsDeployment = 1

var (
	errUnreadable = errors.New("it is damaged, or sealed with another key")
	errTooNew     = errors.New("it is from a later release; remove it, and the router fills another")
)

// A file is the disk cache.
type file struct {
	path   string
	db     *bbolt.DB
	sealer *sealer
}

type contents struct {
	answers []model.Answer
	reached reached
	// beforeDeployment says that the file lacks [knowsDeployment].
	beforeDeployment bool
}

// openFile opens or makes a file, and reads all of it.
func openFile(path string, s *sealer) (*file, contents, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, contents{}, err
	}
	f := &file{path: path, sealer: s}
	var saved contents
	err := guard(func() (err error) {
		f.db, err = bbolt.Open(path, 0o600, &bbolt.Options{Timeout: lockWait})
		if err != nil {
			return err
		}
		return f.db.View(func(tx *bbolt.Tx) error { return f.read(tx, &saved) })
	})
	if err == nil {
		return f, saved, nil
	}
	if f.db != nil {
		_ = f.close() // nothing was written
	}
	if errors.Is(err, bolterrors.ErrTimeout) {
		err = errors.New("another process is using it")
	} else if _, denied := errors.AsType[*fs.PathError](err); !denied && !errors.Is(err, errTooNew) {
		err = fmt.Errorf("%w: %w", errUnreadable, err)
	}
	return nil, contents{}, err
}

func replaceFile(path string, s *sealer) (*file, contents, error) {
	if err := os.Remove(path); err != nil {
		return nil, contents{}, err
	}
	return openFile(path, s)
}

func (f *file) read(tx *bbolt.Tx, into *contents) error {
	bucket := tx.Bucket(bucketName)
	if bucket == nil {
		return tx.ForEach(func(name []byte, _ *bbolt.Bucket) error {
			if format, err := strconv.Atoi(strings.TrimPrefix(string(name), "v")); err == nil && format > 1 {
				return fmt.Errorf("format %d: %w", format, errTooNew)
			}
			return errors.New("it has an unknown bucket")
		})
	}
	return bucket.ForEach(func(key, box []byte) error {
		value, err := f.sealer.open(key, box)
		if err != nil {
			return err
		}
		if bytes.Equal(key, reachedKey) {
			n, err := binary.Decode(value, binary.BigEndian, into.reached[:])
			into.beforeDeployment = n == len(value)
			return err
		}
		var message link.Answer
		if err := proto.Unmarshal(value, &message); err != nil {
			return err
		}
		if answer, ok := message.Model(); ok {
			into.answers = append(into.answers, answer)
		}
		return nil
	})
}

// write stores changed and deletes gone, all or nothing.
func (f *file) write(changed contents, gone []model.Key) error {
	times, err := binary.Append(nil, binary.BigEndian, changed.reached[:])
	if err != nil {
		return err
	}
	values := map[string][]byte{string(reachedKey): append(times, knowsDeployment)} // nil deletes
	for _, key := range gone {
		values[f.sealer.blind(key)] = nil
	}
	for _, answer := range changed.answers {
		value, err := proto.Marshal(link.NewAnswer(answer))
		if err != nil {
			value = nil // a record that cannot be encoded costs only itself
		}
		values[f.sealer.blind(answer.Key)] = value
	}
	return guard(func() error {
		return f.db.Update(func(tx *bbolt.Tx) error { return f.put(tx, values) })
	})
}

func (f *file) put(tx *bbolt.Tx, values map[string][]byte) error {
	bucket, err := tx.CreateBucketIfNotExists(bucketName)
	if err != nil {
		return err
	}
	// In order, since bbolt splits pages only as it commits: a large batch in any
	// other takes quadratic time.
	for _, text := range slices.Sorted(maps.Keys(values)) {
		if key, value := []byte(text), values[text]; value == nil {
			err = bucket.Delete(key)
		} else {
			err = bucket.Put(key, f.sealer.seal(key, value))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *file) close() error { return f.db.Close() }

// guard turns a panic into an error. That is how bbolt reports a damaged page, unless
// it follows one beyond the end of the file, and faults.
func guard(fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("bad page: %v", cause)
		}
	}()
	return fn()
}
