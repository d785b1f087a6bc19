package admin

import (
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/fieldmask"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
)

type updateRequest interface {
	GetUpdateMask() *fieldmaskpb.FieldMask
	GetValidateOnly() bool
	GetAllowMissing() bool
}

func (k *kind[N, R, M]) update(c *call, name N, changes M, req updateRequest) (M, error) {
	masked := c.check.Mask(req.GetUpdateMask().GetPaths(), changes.ProtoReflect())
	return k.revise(c, name, revision[R]{
		etag: changes.GetEtag(), dryRun: req.GetValidateOnly(), allowMissing: req.GetAllowMissing(),
		check: func(tx *store.Tx, base R) (edit[R], error) {
			want := changes
			if base.GetMeta().GetUid() != 0 {
				shown, _, err := k.show(c.present, tx, base)
				if err != nil {
					return nil, err
				}
				want = fieldmask.Merge(shown, changes, masked)
			}
			return k.check(c, name, k.noun, base, want, masked), nil
		},
	})
}

// A revision is a write that depends on the record as it stands.
type revision[R record] struct {
	etag                 string
	dryRun, allowMissing bool
	// check is like a kind's, for base, which is a blank if the record is missing.
	check func(tx *store.Tx, base R) (edit[R], error)
}

// revise reads a record, validates it as it will be, and writes it. Validation may be slow, and
// the store makes one commit at a time. So validation runs on a snapshot first, and again inside
// the write only if the record has changed in between.
func (k *kind[N, R, M]) revise(c *call, name N, rev revision[R]) (m M, err error) {
	var (
		change  edit[R]
		checked model.Position // of the record that change was made for
	)
	plan := func(tx *store.Tx) (R, error) {
		base, err := k.load(tx, name)
		create := apierr.IsNotFound(err) && rev.allowMissing
		if err != nil && !create {
			return base, err
		}
		if err := k.matchEtag(base, rev.etag); err != nil {
			return base, err
		}
		if create {
			base = k.blank(c, name, new(model.Meta))
		}
		if change == nil || checked != base.GetMeta().Position() {
			change, err = rev.check(tx, base)
			if err != nil {
				return base, err
			}
			checked = base.GetMeta().Position()
		}
		return base, c.check.Refusal()
	}

	err = c.work.View(func(tx *store.Tx) error {
		c.work.Reading = tx.Reading()
		if k.preload != nil {
			if err := k.preload(tx, name); err != nil {
				return err
			}
		}
		_, err := plan(tx)
		return err
	})
	if err != nil {
		return m, err
	}
	var result reply[M]
	err = c.work.WriteGrouped(rev.dryRun, func(tx *store.Tx) error {
		r, err := plan(tx)
		if err != nil {
			return err
		}
		r, err = k.save(c, tx, r, change)
		if err != nil {
			return err
		}
		result, err = k.reply(c, tx, r)
		return err
	})
	if err != nil {
		return m, err
	}
	return result.finish(rev.dryRun), nil
}
