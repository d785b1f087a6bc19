package admin

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/admin/fieldmask"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
)

// A record is a tenant, site or domain as it is stored. It is nil if there is none.
type record interface {
	model.Record
	versioned
}

type versioned interface{ GetMeta() *model.Meta }

// A resource is a record as the API shows it.
type resource interface {
	proto.Message
	GetEtag() string
}

// A kind is all that sets tenants, sites or domains apart from each other. Its
// methods are the standard methods of the API. N is a name that the caller may reach.
type kind[N any, R ruled, M resource] struct {
	// noun is also the field of a request that holds the resource.
	noun string
	key  func(N) model.Key
	// load fails with [store.ErrNotFound] if there is no such record.
	load func(*store.Tx, N) (R, error)
	// preload, if it is set, fetches at once what an update would read piece by piece.
	preload func(*store.Tx, N) error
	// blank returns a record that has only its name and Meta, and notes a
	// violation if that name cannot be given out.
	blank func(*call, N, *model.Meta) R
	// check notes what is wrong with the resource at path, and returns the edit
	// that makes base match it. It does the slow work, so that edits are quick.
	check  func(c *call, name N, path string, base R, want M, named fieldmask.Mask) edit[R]
	permit func(c auth.Caller, old, next R) error
	put    func(*call, *store.Tx, R) error
	delete func(*store.Tx, R) error
	event  eventOf[R]
	// show returns the resource without what Meta says, and the position of any
	// other record that it is served from.
	show func(*presenter, *store.Tx, R) (M, model.Position, error)
}

// An edit sets the writable fields of a record. It may be run more than once.
type edit[R record] func(*store.Tx, R) error

// A reply is a resource as it is shown inside a transaction. Its change token needs the
// revision of the commit, so [reply.finish] completes it afterwards.
type reply[M resource] struct {
	resource M
	record   record
	other    model.Position
}

func (k *kind[N, R, M]) reply(c *call, tx *store.Tx, r R) (reply[M], error) {
	m, other, err := k.show(c.present, tx, r)
	return reply[M]{m, r, other}, err
}

// finish fills in the fields that all resources have. A dry run has no position,
// and so no etag or change token.
func (r reply[M]) finish(dryRun bool) M {
	m, meta := r.resource, r.record.GetMeta()
	setField(m, "uid", protoreflect.ValueOfString(formatUID(meta.GetUid())))
	setField(m, "create_time", protoreflect.ValueOfMessage(timestamp(meta.GetCreateUnixMilli()).ProtoReflect()))
	setField(m, "update_time", protoreflect.ValueOfMessage(timestamp(meta.GetUpdateUnixMilli()).ProtoReflect()))
	if !dryRun {
		change := model.Change{Key: r.record.Key(), Position: meta.Position().Max(r.other)}
		setField(m, "etag", protoreflect.ValueOfString(etag(r.record)))
		setField(m, "change_token", protoreflect.ValueOfString(change.Token()))
	}
	return r.resource
}

// setField sets one of the fields that every resource has.
func setField(resource proto.Message, name protoreflect.Name, v protoreflect.Value) {
	m := resource.ProtoReflect()
	m.Set(m.Descriptor().Fields().ByName(name), v)
}

func formatUID(uid uint64) string { return fmt.Sprintf("%016x", uid) }

func timestamp(unixMilli int64) *timestamppb.Timestamp {
	return timestamppb.New(time.UnixMilli(unixMilli))
}

// etag follows a record's writes, and not the verdicts that are stored in it. The
// epoch tells it from a generation that a restore has lost.
func etag(r versioned) string {
	meta := r.GetMeta()
	return fmt.Sprintf("%08x%08x.%d", uint32(meta.GetEpoch()), uint32(meta.GetUid()), meta.GetGeneration())
}

func (k *kind[N, R, M]) matchEtag(r R, want string) error { return matchEtag(k.noun, r, want) }

func matchEtag(noun string, r versioned, want string) error {
	if want != "" && want != etag(r) {
		return apierr.StaleEtag.Errorf("the %s has changed since that etag was read; get it again, and repeat the change if it still applies", noun)
	}
	return nil
}

// read returns a record as it stands.
func (k *kind[N, R, M]) read(c *call, tx *store.Tx, r R) (m M, err error) {
	reply, err := k.reply(c, tx, r)
	if err != nil {
		return m, err
	}
	return reply.finish(false), nil
}

func (k *kind[N, R, M]) get(c *call, name N) (m M, err error) {
	err = c.work.View(func(tx *store.Tx) error {
		r, err := k.load(tx, name)
		if err == nil {
			m, err = k.read(c, tx, r)
		}
		return err
	})
	return m, err
}

// save writes the result of editing a copy of base, which is a blank or was read in
// tx, if that changes anything and the caller may. It returns the record as it then is.
func (k *kind[N, R, M]) save(c *call, tx *store.Tx, base R, change edit[R]) (R, error) {
	old, next, changed, err := k.propose(c, tx, base, change)
	if err != nil || !changed {
		return old, err
	}
	return next, k.putRecorded(c, tx, old, next)
}

// propose is save up to the write of next. old is base, or nil if that is a blank.
func (k *kind[N, R, M]) propose(c *call, tx *store.Tx, base R, change edit[R]) (old, next R, changed bool, err error) {
	next = proto.CloneOf(base)
	if err := change(tx, next); err != nil {
		return old, next, false, err
	}
	if base.GetMeta().GetUid() != 0 {
		old = base
		if proto.Equal(old, next) {
			return old, next, false, nil
		}
	}
	return old, next, true, k.permit(c.caller, old, next)
}

type deleteRequest interface {
	GetEtag() string
	GetValidateOnly() bool
	GetAllowMissing() bool
}

// removable returns the record that req is to delete, if the caller may.
func (k *kind[N, R, M]) removable(c *call, tx *store.Tx, name N, req deleteRequest) (R, error) {
	r, err := k.load(tx, name)
	if err != nil {
		return r, err
	}
	var none R
	if err := k.permit(c.caller, r, none); err != nil {
		return r, err
	}
	return r, k.matchEtag(r, req.GetEtag())
}

func (k *kind[N, R, M]) remove(c *call, name N, req deleteRequest) (m M, err error) {
	var (
		last reply[M]
		seen model.Position
	)
	err = c.work.Write(req.GetValidateOnly(), func(tx *store.Tx) error {
		seen = tx.Position()
		r, err := k.removable(c, tx, name, req)
		if err != nil {
			return err
		}
		last, err = k.reply(c, tx, r)
		if err != nil {
			return err
		}
		if err := k.record(tx, shinglev1.Event_DELETED, r); err != nil {
			return err
		}
		return k.delete(tx, r)
	})
	switch {
	case apierr.IsNotFound(err) && req.GetAllowMissing():
		// An earlier try may have deleted it, and not yet have taken effect.
		m = empty[M]()
		if !req.GetValidateOnly() {
			setField(m, "change_token", protoreflect.ValueOfString(model.Change{Key: k.key(name), Position: seen}.Token()))
		}
		return m, nil
	case err != nil:
		return m, err
	}
	return last.finish(req.GetValidateOnly()), nil
}

func empty[M proto.Message]() M {
	var none M
	return none.ProtoReflect().New().Interface().(M)
}
