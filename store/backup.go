package store

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/backupfile"
)

const backupContext = "backup"

// A BackupInfo describes a backup.
type BackupInfo struct {
	Time     time.Time
	Revision int64
	// KeyIDs has the key-encryption keys that it needs.
	KeyIDs []string
	// Entries counts its keys in etcd, of which Domains include claims.
	Entries, Tenants, Sites, Domains int
	// Census tells of records that were unreadable in the store. They are kept as they were.
	*Census

	identity *model.Identity
	headers  int      // the last is the one that counts
	keyring  *Keyring // that verified it
	digest   []byte
}

func (b *BackupInfo) begin(h *model.BackupHeader) error {
	*b = BackupInfo{
		Time: time.UnixMilli(h.GetCreateUnixMilli()), Revision: h.GetRevision(), KeyIDs: h.GetKeyIds(),
		Census: newCensus(), identity: new(model.Identity), headers: b.headers + 1,
	}
	if err := decode(h.GetIdentity(), b.identity); err != nil {
		return fmt.Errorf("%w: read its store's identity: %w", backupfile.ErrInvalid, err)
	}
	return nil
}

func (b *BackupInfo) add(e *model.BackupEntry, keyring *Keyring) {
	b.Entries++
	switch b.count(string(e.GetKey()), e.GetValue(), keyring).(type) {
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
	return key != "" && key != layout("").identity() && !kindOf(key).transient
}

// Backup writes the store as it is at one revision, with its secrets still sealed. It holds
// up no writer, and its memory does not grow with the store. If it fails, what it has written
// is not whole, and [Verify] says so.
func (s *Store) Backup(ctx context.Context, w io.Writer) (info BackupInfo, err error) {
	var file *backupfile.Writer
	err = s.atOneRevision(ctx, func(tx *Tx) (err error) {
		header := &model.BackupHeader{CreateUnixMilli: tx.now.UnixMilli(), Revision: tx.revision, Identity: tx.reads[tx.keys.identity()].GetValue()}
		if header.KeyIds, err = tx.neededKeys(); err != nil {
			return err
		}
		if file == nil { // only now, so that a store that does not open gives no output
			if file, err = backupfile.NewWriter(w); err != nil {
				return err
			}
		}
		if err := info.begin(header); err != nil {
			return err
		}
		if err := file.Begin(header); err != nil {
			return err
		}
		return s.scan(ctx, "", tx.revision, func(key string, kv *mvccpb.KeyValue) error {
			if !inBackup(key) {
				return nil
			}
			entry := &model.BackupEntry{Key: []byte(key), Value: kv.GetValue()}
			if strings.HasPrefix(key, layout("").events()) {
				entry.Revision = kv.GetModRevision()
			}
			info.add(entry, s.keyring)
			return file.Add(entry)
		})
	})
	if err != nil {
		return info, err
	}
	return info, file.Finish(func(digest []byte) *model.Sealed { return s.keyring.sealWith(info.KeyIDs[0], digest, backupContext) })
}

// Verify reads a backup, and fails with [backupfile.ErrInvalid] unless it is whole. If there is
// a keyring, it also makes sure that a holder of the key wrote it, and opens every secret. It
// then fails with [ErrWrongKey] if the keyring lacks a key that the backup needs.
func Verify(ctx context.Context, r io.Reader, keyring *Keyring) (info BackupInfo, err error) {
	trailer, err := backupfile.Read(r, info.begin, func(e *model.BackupEntry) error {
		info.add(e, keyring)
		return ctx.Err()
	})
	if err != nil || keyring == nil {
		return info, err
	}
	if _, err := keyring.unlock(info.identity); err != nil {
		return info, fmt.Errorf("open the backup: %w", err)
	}
	if digest, err := keyring.open(trailer.GetSeal(), backupContext); err != nil || !bytes.Equal(digest, trailer.GetDigest()) {
		return info, fmt.Errorf("%w: it has been altered by someone without its key", backupfile.ErrInvalid)
	}
	info.keyring, info.digest = keyring, trailer.GetDigest()
	return info, nil
}
