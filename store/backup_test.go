package store_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/certs/keyfile"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/backup"
	"github.com/shingle-proxy/shingle/store/backupfile"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/sealing"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func backUp(t *testing.T, s *store.Store) []byte {
	t.Helper()
	var file bytes.Buffer
	_, err := backup.Write(t.Context(), s, &file)
	must(t, err)
	return file.Bytes()
}

func restoreTo(ctx context.Context, s *store.Store, saved []byte, o backup.RestoreOptions) error {
	info, err := backup.Verify(ctx, bytes.NewReader(saved), s.Keyring())
	if err == nil {
		_, err = backup.Restore(ctx, s, bytes.NewReader(saved), info, o)
	}
	return err
}

func wantValues(t *testing.T, got, want map[string]string) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Errorf("values (-want +got):\n%.2000s", cmp.Diff(want, got))
	}
}

func epochOf(t *testing.T, s *store.Store) (epoch int64) {
	t.Helper()
	must(t, s.View(t.Context(), func(tx *store.Tx) error { epoch = tx.Position().Epoch; return nil }))
	return epoch
}

// pad adds n keys that no release knows, with values that do not compress.
func pad(tb testing.TB, f *storetest.Fixture, n int, spell func(i int) string) {
	tb.Helper()
	puts := make([]clientv3.Op, n)
	for i := range puts {
		puts[i] = clientv3.OpPut(store.DefaultPrefix+"/v1/"+spell(i), rand.Text()+rand.Text())
	}
	for batch := range slices.Chunk(puts, 128) {
		if _, err := f.Etcd.Txn(tb.Context()).Then(batch...).Commit(); err != nil {
			tb.Fatal(err)
		}
	}
}

func later(i int) string { return fmt.Sprintf("later/%03x/%d", i%model.Partitions, i) }

func TestRestoreBringsBackEverything(t *testing.T) {
	t.Parallel()
	from := everything(t)
	from.PutRaw(t, "usage/tenant/000/damaged", "\x01\xff")
	from.PutRaw(t, "token/000/newer", "\x03")
	// Large ranges are read in pieces, and no key between the pieces may be lost.
	pad(t, from, 6000, later)
	pad(t, from, 5000, func(i int) string { return fmt.Sprintf("later/00f/tenant/%016x/%d", i/100*20, i) })
	pad(t, from, 6, func(i int) string {
		return []string{"later/", "later/00f", "later/00f0", "later/fff", "later/g/x", "later0"}[i]
	})
	saved := backUp(t, from.Store)

	info, err := backup.Verify(t.Context(), bytes.NewReader(saved), from.Keyring())
	must(t, err)
	if info.Tenants != 2 || info.Sites != 2 || info.Domains != 2 || info.Secrets[testKeyID] != 11 || !slices.Equal(info.KeyIDs, []string{testKeyID}) {
		t.Errorf("the backup is described as %+v, %+v", info, info.SecretCount)
	}
	wantError(t, info.Damage(), schema.ErrFormat, "2 records cannot be read")

	to := storetest.Empty(t, from.KeyFile)
	must(t, restoreTo(t.Context(), to.Store, saved, backup.RestoreOptions{}))
	wantValues(t, durable(t, to), durable(t, from))
	useEverything(t, to.Store)
	if _, kept := to.Dump(t)["cluster/knock/filler"]; kept || epochOf(t, to.Store) <= epochOf(t, from.Store) {
		t.Error("want a later epoch, and none of the old cluster's keys")
	}
}

// A hookedWriter calls a function before one of its writes.
type hookedWriter struct {
	bytes.Buffer
	after int // bytes
	hook  func()
}

func (w *hookedWriter) Write(p []byte) (int, error) {
	if w.hook != nil && w.Len() >= w.after {
		w.hook()
		w.hook = nil
	}
	return w.Buffer.Write(p)
}

func TestBackupIsOfOneMoment(t *testing.T) {
	for _, compact := range []bool{false, true} {
		t.Run(fmt.Sprint("compact=", compact), func(t *testing.T) {
			t.Parallel()
			f := withTenants(t, "acme")
			pad(t, f, 4000, later) // between the index, and the records that it lists
			want := durable(t, f)
			file := &hookedWriter{after: 1, hook: func() {
				at := f.Put(t, storetest.Domain("acme", shop))
				if compact { // the backup has to start again, and then has the write
					_, err := f.Etcd.Compact(t.Context(), at.Revision)
					must(t, err)
					want = durable(t, f)
				}
			}}
			_, err := backup.Write(t.Context(), f.Store, file)
			must(t, err)
			to := storetest.Empty(t, f.KeyFile)
			must(t, restoreTo(t.Context(), to.Store, file.Bytes(), backup.RestoreOptions{}))
			wantValues(t, durable(t, to), want)
			if file.hook != nil || (to.Serving(t, shop) != nil) != compact {
				t.Error("the write did not come in the middle of the backup")
			}
		})
	}
}

func TestRestoreReplacesAStoreOnlyIfTold(t *testing.T) {
	t.Parallel()
	f := everything(t)
	saved, want := backUp(t, f.Store), durable(t, f)
	f.AddTenant(t, "since")
	f.Delete(t, "acme", shop)
	before, epoch := f.Dump(t), epochOf(t, f.Store)

	wantError(t, restoreTo(t.Context(), f.Replica(), saved, backup.RestoreOptions{}), store.ErrExists, "there is a store")
	wantValues(t, f.Dump(t), before)

	must(t, restoreTo(t.Context(), f.Replica(), saved, backup.RestoreOptions{Replace: true}))
	wantValues(t, durable(t, f), want)
	useEverything(t, f.Store)
	if epochOf(t, f.Store) <= epoch {
		t.Error("a process that has been running does not see a later epoch")
	}
}

func TestInterruptedRestoreLeavesNoStoreAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	from := everything(t)
	pad(t, from, 1000, later)
	other := withTenants(t, "other")
	pad(t, other, 500, func(i int) string { return fmt.Sprint("another/", i) })
	to := storetest.Empty(t, slices.Concat(other.KeyFile, from.KeyFile))

	saved := backUp(t, from.Store)
	for _, interrupted := range [][]byte{saved, backUp(t, other.Store), saved} {
		ctx, cancel := context.WithCancel(t.Context())
		err := restoreTo(ctx, to.Replica(), interrupted, backup.RestoreOptions{Progress: func(done int) {
			if done == 400 {
				cancel()
			}
		}})
		cancel()
		wantError(t, err, context.Canceled, "has not finished")
		_, adoptErr := to.Adopt(t.Context())
		for _, err := range []error{to.Check(t.Context()), to.Init(t.Context()), adoptErr} {
			wantError(t, err, store.ErrNoStore, "run `shingle store restore` again")
		}
	}
	must(t, restoreTo(t.Context(), to.Replica(), saved, backup.RestoreOptions{}))
	wantValues(t, durable(t, to), durable(t, from))
	useEverything(t, to.Store)
}

func TestOfTwoRestoresTheLaterWins(t *testing.T) {
	t.Parallel()
	first, second := withTenants(t, "first"), everything(t)
	to := storetest.Empty(t, slices.Concat(first.KeyFile, second.KeyFile))
	err := restoreTo(t.Context(), to.Replica(), backUp(t, first.Store), backup.RestoreOptions{Progress: func(done int) {
		if done == 1 {
			must(t, restoreTo(t.Context(), to.Replica(), backUp(t, second.Store), backup.RestoreOptions{}))
		}
	}})
	wantError(t, err, nil, "another restore has taken its place")
	wantKeys := slices.Sorted(maps.Keys(durable(t, second)))
	useEverything(t, to.Store)
	if !slices.Equal(slices.Sorted(maps.Keys(durable(t, to))), wantKeys) {
		t.Error("the store is not just the second backup")
	}
}

func TestABadBackupIsRefused(t *testing.T) {
	t.Parallel()
	f := everything(t)
	saved := backUp(t, f.Store)
	verify := func(file []byte) error {
		_, err := backup.Verify(t.Context(), bytes.NewReader(file), f.Keyring())
		return err
	}
	must(t, verify(saved))
	for n := len(saved) - 1; n > 0; n -= 1 + min(n, len(saved)-n)/8 {
		wantError(t, verify(saved[:n]), backupfile.ErrInvalid, "cut short")
		damaged := slices.Clone(saved)
		damaged[n] ^= 0xff
		if !errors.Is(verify(damaged), backupfile.ErrInvalid) {
			t.Errorf("damage to byte %d of %d goes unnoticed", n, len(saved))
		}
	}

	// rewrite makes a file that is whole, as someone without the key could.
	rewrite := func(header func(*model.BackupHeader), entry func(*model.BackupEntry)) []byte {
		var file bytes.Buffer
		w, err := backupfile.NewWriter(&file)
		must(t, err)
		trailer, err := backupfile.Read(bytes.NewReader(saved),
			func(h *model.BackupHeader) error { header(h); return w.Begin(h) },
			func(e *model.BackupEntry) error { entry(e); return w.Add(e) })
		must(t, err)
		must(t, w.Finish(func([]byte) *model.Sealed { return trailer.GetSeal() }))
		return file.Bytes()
	}
	for want, file := range map[string][]byte{
		"it is empty":           nil,
		"not a file of":         f.KeyFile,
		"copy it as binary":     bytes.ReplaceAll(saved, []byte("\n"), []byte("\r\n")),
		"it has format 2":       bytes.Replace(saved, []byte("backup 1"), []byte("backup 2"), 1),
		"damaged":               slices.Concat(saved, saved),
		"record has format 3":   rewrite(func(h *model.BackupHeader) { h.Identity[0] = 3 }, func(*model.BackupEntry) {}),
		"someone without its k": rewrite(func(*model.BackupHeader) {}, func(e *model.BackupEntry) { e.Value = bytes.ReplaceAll(e.GetValue(), []byte("hash"), []byte("mine")) }),
	} {
		wantError(t, verify(file), backupfile.ErrInvalid, want)
	}

	_, err := backup.Verify(t.Context(), bytes.NewReader(saved), f.WithKeys(t, keyfile.New()).Keyring())
	wantError(t, err, sealing.ErrWrongKey, testKeyID)
	_, err = backup.Write(t.Context(), f.WithKeys(t, keyfile.New()), io.Discard)
	wantError(t, err, sealing.ErrWrongKey, testKeyID)

	unopened, err := backup.Verify(t.Context(), bytes.NewReader(saved), nil)
	must(t, err)
	_, err = backup.Restore(t.Context(), f.Store, bytes.NewReader(saved), unopened, backup.RestoreOptions{Replace: true})
	wantError(t, err, nil, "not been verified")
	must(t, f.Check(t.Context()))
}

func TestAStoreOfALaterFormatIsRefusedAndKept(t *testing.T) {
	t.Parallel()
	f := withTenants(t, "acme")
	saved := backUp(t, f.Store)
	f.PutRaw(t, "identity", "\x03")
	before := f.Dump(t)
	_, backupErr := backup.Write(t.Context(), f.Store, io.Discard)
	_, adoptErr := f.Adopt(t.Context())
	for _, err := range []error{f.Check(t.Context()), backupErr, adoptErr, restoreTo(t.Context(), f.Store, saved, backup.RestoreOptions{Replace: true})} {
		wantError(t, err, schema.ErrFormat, "use the later release")
	}
	wantValues(t, f.Dump(t), before)
}
