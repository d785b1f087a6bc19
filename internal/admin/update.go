package admin

import (
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
)

type updateRequest interface {
	GetUpdateMask() *fieldmaskpb.FieldMask
	GetValidateOnly() bool
	GetAllowMissing() bool
}

// update checks the resource as it will be, which takes reading it, and may be
// slow. The store runs one write at a time, so that is done on a snapshot first,
// and again inside the write only if the record has changed in between.
func (k *kind[N, R, M]) update(c *call, name N, changes M, req updateRequest) (m M, err error) {
	var (
		masked  = c.mask(req.GetUpdateMask().GetPaths(), changes.ProtoReflect())
		change  edit[R]
		checked model.Position // of the record that change was made for
	)
	plan := func(tx *store.Tx) (R, error) {
		base, err := k.load(tx, name)
		create := missing(err) && req.GetAllowMissing()
		if err != nil && !create {
			return base, err
		}
		if err := k.matchEtag(base, changes.GetEtag()); err != nil {
			return base, err
		}
		if create {
			base = k.blank(c, name, new(model.Meta))
		}
		if change == nil || checked != base.GetMeta().Position() {
			want := changes
			if !create {
				if want, _, err = k.show(tx, base); err != nil {
					return base, err
				}
				want = merge(want, changes, masked)
			}
			change, checked = k.check(c, name, k.noun, want, masked), base.GetMeta().Position()
		}
		return base, c.refusal()
	}

	if err := c.view(func(tx *store.Tx) error { _, err := plan(tx); return err }); err != nil {
		return m, err
	}
	var result reply[M]
	err = c.write(req.GetValidateOnly(), func(tx *store.Tx) error {
		r, err := plan(tx)
		if err != nil {
			return err
		}
		if r, err = k.save(c, tx, r, change); err != nil {
			return err
		}
		result, err = k.reply(tx, r)
		return err
	})
	if err != nil {
		return m, err
	}
	return result.finish(req.GetValidateOnly()), nil
}
