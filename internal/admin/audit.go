package admin

import (
	"slices"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

// An eventOf returns an event of a record that has been read or put.
type eventOf[R record] func(*store.Tx, shinglev1.Event_Action, R) (*model.Event, error)

// selfContained is for a record that knows its tenant's uid.
func selfContained[R record](event func(shinglev1.Event_Action, R) *model.Event) eventOf[R] {
	return func(_ *store.Tx, action shinglev1.Event_Action, r R) (*model.Event, error) {
		return event(action, r), nil
	}
}

func siteEvent(tx *store.Tx, action shinglev1.Event_Action, s *model.Site) (*model.Event, error) {
	t, err := tenantdb.Get(tx, s.GetTenant())
	return model.SiteEvent(action, t, s), err
}

func (k *kind[N, R, M]) record(tx *store.Tx, action shinglev1.Event_Action, r R, changed ...string) error {
	e, err := k.event(tx, action, r)
	if err == nil {
		e.ChangedFields = changed
		tx.Record(e)
	}
	return err
}

// putRecorded writes next in place of old, which is nil for a create, and records that.
func (k *kind[N, R, M]) putRecorded(c *call, tx *store.Tx, old, next R) error {
	put := func() error { return k.put(c, tx, next) }
	if old.GetMeta() == nil {
		if err := put(); err != nil {
			return err
		}
		return k.record(tx, shinglev1.Event_CREATED, next)
	}
	changed, err := k.changes(c, tx, old, next, put)
	if err != nil {
		return err
	}
	return k.record(tx, shinglev1.Event_UPDATED, next, changed...)
}

// changes calls write, which turns old into next, and returns the fields that this changed.
func (k *kind[N, R, M]) changes(c *call, tx *store.Tx, old, next R, write func() error) ([]string, error) {
	before, _, err := k.show(c.present, tx, old)
	if err != nil {
		return nil, err
	}
	if err := write(); err != nil {
		return nil, err
	}
	after, _, err := k.show(c.present, tx, next)
	return changedFields("", before.ProtoReflect(), after.ProtoReflect()), err
}

// changedFields returns the paths, two deep, at which two resources differ. Of the fields
// that only Shingle sets, it has those that a request can be meant to change.
func changedFields(parent string, a, b protoreflect.Message) (paths []string) {
	fields := a.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		path := apierr.Join(parent, field.TextName())
		behaviors := proto.GetExtension(field.Options(), annotations.E_FieldBehavior).([]annotations.FieldBehavior)
		switch {
		case a.Has(field) == b.Has(field) && a.Get(field).Equal(b.Get(field)):
		case path == "certificate", path == "proof", path == "dns_label", path == "delegation_uid":
			paths = append(paths, path)
		case slices.Contains(behaviors, annotations.FieldBehavior_OUTPUT_ONLY), path == "name":
		case parent == "" && field.Message() != nil && field.Cardinality() != protoreflect.Repeated && a.Has(field) && b.Has(field):
			paths = append(paths, changedFields(path, a.Get(field).Message(), b.Get(field).Message())...)
		default:
			paths = append(paths, path)
		}
	}
	return paths
}
