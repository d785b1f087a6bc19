package cache_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/bbolt"

	"github.com/shingle-proxy/shingle/router/cache"
)

// used returns a stopped relay whose file has six records: two names, their wildcard,
// the tenant, the site and the deployment.
func used(t *testing.T) *relay {
	t.Helper()
	r := newRelay(t, 10).withDisk()
	r.serve(app, "one")
	r.serve(wildcard, "wild")
	r.start()
	r.connect(app, www).want("one wild").leave()
	r.stop()
	return r
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func write(t *testing.T, path string, content []byte) {
	t.Helper()
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestRelayRestartsWhileEveryShardIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := used(t)
		r.serve(app, "two")
		r.down = true
		r.start()
		r.wantRestored(6)
		r.wantDomains(wildcard, app, www)
		e := r.connect(app, www).want("one wild")
		r.change(func() { r.down = false })
		e.want("two wild")
	})
}

// The sample is the file of func used, as the first release wrote it. Never write it again.
func TestFirstFormatIsStillRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRelay(t, 10).withDisk()
		write(t, r.config.Path, read(t, "testdata/format1.db"))
		write(t, r.config.KeyFile, read(t, "testdata/format1.key"))
		r.down = true
		for range 2 { // as it was, and as this release leaves it
			r.start()
			r.wantRestored(6)
			r.connect(app, www).want("one wild").leave()
			r.stop()
		}
	})
}

func TestDiskAnswersOnlyWhileNoReplicaCan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := used(t)
		r.slow = true
		r.start()
		e := r.connect(app)
		pass(time.Second)
		e.want(cannotTell)
		r.change(func() { r.down = true })
		pass(100 * time.Millisecond)
		e.want("one")
	})
}

func TestDiskNeverOverrulesANewerAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := used(t)
		r.serve(app, "two")
		r.start()
		synctest.Wait()
		r.change(func() { r.down = true })
		r.connect(app).want("two")
	})
}

func TestLaggingReplicaDoesNotUndoWhatTheDiskServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := used(t)
		r.revision, r.down = 1, true
		r.serve(app, "zero")
		r.start()
		r.connect(app).want("one").leave()
		r.change(func() { r.down = false })
		r.connect(app).want("one")
	})
}

func TestLaggingReplicaDoesNotUndoWhatTheDiskHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := used(t)
		r.revision = 1
		r.serve(app, "zero")
		r.start()
		r.connect(app).want("one")
	})
}

func TestFileFollowsInTheBackground(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRelay(t, 0).withDisk()
		r.serve(app, "one")
		r.start()
		// crashed returns a relay on the file as it is now, with no shards.
		crashed := func() *relay {
			other := newRelay(t, 0).withDisk()
			other.config.KeyFile, other.down = r.config.KeyFile, true
			write(t, other.config.Path, read(t, r.config.Path))
			other.start()
			return other
		}
		e := r.connect(app).want("one")
		crashed().wantRestored(0)
		pass(200 * time.Millisecond)
		crashed().connect(app).want("one")
		e.leave()
		pass(32 * time.Second)
		crashed().wantRestored(0)
	})
}

func TestDiskExpiresADayAfterItsPartitionWasReachable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := used(t)
		pass(20 * time.Hour)
		r.slow = true // so that being reachable is all that counts
		r.start()
		pass(time.Second)
		r.stop()

		r.down = true
		pass(24*time.Hour - time.Minute)
		stale := read(t, r.config.Path)
		r.start()
		r.connect(app).want("one").leave()
		pass(time.Minute + time.Second)
		r.connect(app).want(cannotTell)
		r.stop()

		write(t, r.config.Path, stale)
		r.start()
		r.wantRestored(0)
	})
}

func TestFileShowsNoKeyOrHostname(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := used(t)
		for _, secret := range []string{"example", "acme", string(privateKey)} {
			if bytes.Contains(read(t, r.config.Path), []byte(secret)) {
				t.Errorf("the file shows %q", secret)
			}
		}
		for _, path := range []string{r.config.Path, r.config.KeyFile} {
			if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
				t.Errorf("%s: got %v, %v; want mode 0600", path, info, err)
			}
		}
	})
}

func TestUnreadableFileStartsEmpty(t *testing.T) {
	page := os.Getpagesize()
	noise := func(b []byte) []byte {
		_, _ = rand.NewChaCha8([32]byte{}).Read(b)
		return b
	}
	for name, damage := range map[string]func(file, key []byte) []byte{
		"another key":  func(file, key []byte) []byte { copy(key, "AAAAAAAA"); return file },
		"not a cache":  func(file, _ []byte) []byte { return noise(file) },
		"bad pages":    func(file, _ []byte) []byte { noise(file[2*page:]); return file },
		"cut short":    func(file, _ []byte) []byte { return file[:3*page] },
		"hardly there": func(file, _ []byte) []byte { return file[:100] },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := used(t)
				key := read(t, r.config.KeyFile)
				write(t, r.config.Path, damage(read(t, r.config.Path), key))
				write(t, r.config.KeyFile, key)
				r.start()
				r.wantRestored(0)
				r.connect(www).want("wild")
				r.stop()
				r.start()
				r.wantRestored(5)
				if n := strings.Count(r.log.String(), "damaged, or sealed with another key"); n != 1 {
					t.Errorf("logged %d times:\n%s", n, &r.log)
				}
			})
		})
	}
}

func TestOpenRefuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := used(t)
		refuses := func(config cache.Config, want string) {
			t.Helper()
			if _, err := cache.Open(config); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		config := r.config
		config.KeyFile = ""
		refuses(config, "it needs a key file")
		config.KeyFile = r.config.KeyFile + ".short"
		write(t, config.KeyFile, []byte("c2hvcnQ=\n"))
		refuses(config, "want 32 bytes in base64")
		config.Path, config.KeyFile = t.TempDir(), r.config.KeyFile
		refuses(config, "is a directory")

		config.Path = r.config.Path + ".later"
		db, err := bbolt.Open(config.Path, 0o600, nil)
		if err == nil {
			err = errors.Join(db.Update(func(tx *bbolt.Tx) error { _, err := tx.CreateBucket([]byte("v2")); return err }), db.Close())
		}
		if err != nil {
			t.Fatal(err)
		}
		for range 2 { // as it is not replaced
			refuses(config, "format 2: it is from a later release")
		}

		r.start()
		r.wantRestored(6)
		refuses(r.config, "another process is using it")
	})
}
