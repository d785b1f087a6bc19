// Package backup writes the whole store to a file, verifies such a file, and restores it.
package backup

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/backupfile"
	"github.com/shingle-proxy/shingle/store/rotation"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/sealing"
)

const backupContext = "backup"

// An Info describes a backup.
type Info struct {
	Time     time.Time
	Revision int64
	// KeyIDs has the key-encryption keys that it needs.
	KeyIDs []string
	// Entries counts its keys in etcd, of which Domains include claims.
	Entries, Tenants, Sites, Domains int
	// SecretCount tells of records that were unreadable in the store. They are kept as they were.
	*rotation.SecretCount

	identity *model.Identity
	headers  int              // the last is the one that counts
	keyring  *sealing.Keyring // that verified it
	digest   []byte
}

func (b *Info) begin(h *model.BackupHeader) error {
	*b = Info{
		Time: time.UnixMilli(h.GetCreateUnixMilli()), Revision: h.GetRevision(), KeyIDs: h.GetKeyIds(),
		SecretCount: rotation.NewSecretCount(), identity: new(model.Identity), headers: b.headers + 1,
	}
	if err := schema.Decode(h.GetIdentity(), b.identity); err != nil {
		return fmt.Errorf("%w: read its store's identity: %w", backupfile.ErrInvalid, err)
	}
	return nil
}

func (b *Info) add(e *model.BackupEntry, keyring *sealing.Keyring) {
	b.Entries++
	switch b.Add(string(e.GetKey()), e.GetValue(), keyring).(type) {
	case *model.Tenant:
		b.Tenants++
	case *model.Site:
		b.Sites++
	case *model.Domain:
		b.Domains++
	}
}

// inBackup reports whether a key beneath the root belongs among a backup's entries. One
// that this release does not know does.
func inBackup(key string) bool {
	return key != "" && schema.KindOf(key).BackedUp
}

// Write writes the store as it is at one revision, with its secrets still sealed. It holds
// up no writer, and its memory does not grow with the store. If it fails, what it has written
// is not whole, and [Verify] says so.
func Write(ctx context.Context, s *store.Store, w io.Writer) (info Info, err error) {
	var file *backupfile.Writer
	err = s.AtOneRevision(ctx, func(tx *store.Tx) (err error) {
		header := &model.BackupHeader{CreateUnixMilli: tx.Now().UnixMilli(), Revision: tx.Position().Revision, Identity: tx.Stored(schema.Identity.Key()).GetValue()}
		header.KeyIds, err = tx.NeededKeys()
		if err != nil {
			return err
		}
		if file == nil { // only now, so that a store that does not open gives no output
			file, err = backupfile.NewWriter(w)
			if err != nil {
				return err
			}
		}
		if err := info.begin(header); err != nil {
			return err
		}
		if err := file.Begin(header); err != nil {
			return err
		}
		return s.Scan(ctx, "", tx.Position().Revision, func(key string, kv *mvccpb.KeyValue) error {
			if !inBackup(key) {
				return nil
			}
			entry := &model.BackupEntry{Key: []byte(key), Value: kv.GetValue()}
			if strings.HasPrefix(key, schema.Events.Key()) {
				entry.Revision = kv.GetModRevision()
			}
			info.add(entry, s.Keyring())
			return file.Add(entry)
		})
	})
	if err != nil {
		return info, err
	}
	return info, file.Finish(func(digest []byte) *model.Sealed { return s.Keyring().SealUnder(info.KeyIDs[0], digest, backupContext) })
}

// Verify reads a backup, and fails with [backupfile.ErrInvalid] unless it is whole. If there is
// a keyring, it also makes sure that a holder of the key wrote it, and opens every secret. It
// then fails with [sealing.ErrWrongKey] if the keyring lacks a key that the backup needs.
func Verify(ctx context.Context, r io.Reader, keyring *sealing.Keyring) (info Info, err error) {
	trailer, err := backupfile.Read(r, info.begin, func(e *model.BackupEntry) error {
		info.add(e, keyring)
		return ctx.Err()
	})
	if err != nil || keyring == nil {
		return info, err
	}
	if _, err := keyring.Unlock(info.identity); err != nil {
		return info, fmt.Errorf("open the backup: %w", err)
	}
	if digest, err := keyring.Open(trailer.GetSeal(), backupContext); err != nil || !bytes.Equal(digest, trailer.GetDigest()) {
		return info, fmt.Errorf("%w: it has been altered by someone without its key", backupfile.ErrInvalid)
	}
	info.keyring, info.digest = keyring, trailer.GetDigest()
	return info, nil
}
