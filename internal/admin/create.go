package admin

import (
	"bytes"

	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
)

// A creation is a create request that has been checked.
type creation[N any, R record] struct {
	path  string // of the request, if it is in a batch
	name  N
	blank R
	edit  edit[R]
}

func (k *kind[N, R, M]) prepare(c *call, path string, name N, want M, req request.CreateRequest) creation[N, R] {
	blank := k.blank(c, name, &model.Meta{RequestDigest: c.check.Digest(path, req)})
	return creation[N, R]{path, name, blank, k.check(c, name, apierr.Join(path, k.noun), blank, want, nil)}
}

func (k *kind[N, R, M]) create(c *call, name N, want M, req request.CreateRequest) (m M, err error) {
	created, err := k.createAll(c, req.GetValidateOnly(), func(*store.Tx) error { return nil }, k.prepare(c, "", name, want, req))
	if err != nil {
		return m, err
	}
	return created[0], nil
}

// createAll carries out creations in order, in one transaction that starts with preload.
func (k *kind[N, R, M]) createAll(c *call, dryRun bool, preload func(*store.Tx) error, creations ...creation[N, R]) ([]M, error) {
	replies := make([]reply[M], len(creations))
	err := c.work.WriteGrouped(dryRun, func(tx *store.Tx) error {
		if err := preload(tx); err != nil {
			return err
		}
		for i, creation := range creations {
			r, err := k.createOnce(c, tx, creation)
			if err == nil {
				replies[i], err = k.reply(c, tx, r)
			}
			if err != nil {
				return apierr.Within(creation.path, err)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	created := make([]M, len(replies))
	for i, reply := range replies {
		created[i] = reply.finish(dryRun)
	}
	return created, nil
}

// createOnce returns the new record, or the one that the same request made before.
func (k *kind[N, R, M]) createOnce(c *call, tx *store.Tx, creation creation[N, R]) (R, error) {
	if digest := creation.blank.GetMeta().GetRequestDigest(); len(digest) > 0 {
		r, err := k.load(tx, creation.name)
		if err != nil && !apierr.IsNotFound(err) || bytes.Equal(r.GetMeta().GetRequestDigest(), digest) {
			return r, err
		}
	}
	return k.save(c, tx, creation.blank, creation.edit)
}
