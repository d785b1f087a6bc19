package webhook

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/eventlog"
)

// TestType is that of a message that somebody has asked for, and that has no event behind it.
const TestType = "webhook.test"

// actions has what can happen to each kind of resource.
var actions = map[string][]pb.Event_Action{
	"domain": {
		pb.Event_CREATED, pb.Event_UPDATED, pb.Event_DELETED, pb.Event_UNDELETED, pb.Event_PURGED, pb.Event_IMPORTED,
		pb.Event_MOVED_OUT, pb.Event_MOVED_IN, pb.Event_REJECTED, pb.Event_VERIFIED, pb.Event_UNVERIFIED, pb.Event_TAKEN_OVER,
		pb.Event_WENT_LIVE, pb.Event_STOPPED_SERVING, pb.Event_PROBLEM_STARTED, pb.Event_PROBLEM_ENDED,
		pb.Event_CERTIFICATE_ISSUED, pb.Event_CERTIFICATE_FAILED, pb.Event_CERTIFICATE_EXPIRING, pb.Event_CERTIFICATE_REVOKED,
	},
	"site":       {pb.Event_CREATED, pb.Event_UPDATED, pb.Event_DELETED, pb.Event_IMPORTED, pb.Event_REJECTED, pb.Event_ORIGIN_FAILING, pb.Event_ORIGIN_RECOVERED},
	"tenant":     {pb.Event_CREATED, pb.Event_UPDATED, pb.Event_DELETED, pb.Event_IMPORTED, pb.Event_USAGE_ALERT, pb.Event_KEYS_EXPORTED},
	"token":      {pb.Event_CREATED, pb.Event_DELETED},
	"webhook":    {pb.Event_CREATED, pb.Event_UPDATED, pb.Event_DELETED, pb.Event_DELIVERY_FAILED},
	"deployment": {pb.Event_UPDATED, pb.Event_IMPORTED},
	"issuing":    {pb.Event_UPDATED},
}

func typeName(kind string, action pb.Event_Action) string {
	return kind + "." + strings.ToLower(action.String())
}

// Types returns all that a webhook can ask for: each type of message, and "KIND.*" for each kind.
func Types() (all []string) {
	for _, kind := range slices.Sorted(maps.Keys(actions)) {
		all = append(all, kind+".*")
		for _, action := range actions[kind] {
			all = append(all, typeName(kind, action))
		}
	}
	return all
}

// CheckType refuses a type that no message has, as a webhook would wait for it in vain.
func CheckType(text string) error {
	known := Types()
	if slices.Contains(known, text) {
		return nil
	}
	if near := textutil.Nearest(textutil.Cut(text, 64), known); near != "" {
		return fmt.Errorf("%.64q is no type of event; did you mean %q?", text, near)
	}
	return fmt.Errorf(`%.64q is no type of event; give one such as "domain.went_live", or "domain.*"`, text)
}

// A Message is an event, as far as that is about one of its resources.
type Message struct {
	eventlog.Event
	// Index says which resource.
	Index int
}

// Resource returns the name of what m is about.
func (m Message) Resource() string { return m.GetResources()[m.Index] }

// Kind returns that of m's resource, such as "domain".
func (m Message) Kind() string {
	parts := strings.Split(m.Resource(), "/")
	return strings.TrimSuffix(parts[max(len(parts)-2, 0)], "s")
}

// Type returns such as "domain.went_live".
func (m Message) Type() string { return typeName(m.Kind(), m.GetAction()) }

// ID returns the header webhook-id. It says where the log has m, so m can be sent again from that alone.
func (m Message) ID() string { return fmt.Sprintf("msg_%d_%s", m.Index, m.Cursor) }

// subject is equal for the messages that must arrive in order. A domain's follows its hostname
// from one tenant to the next.
func (m Message) subject() uint64 {
	if _, host, ok := strings.Cut(m.Resource(), "/domains/"); ok && m.Kind() == "domain" {
		return xxhash.Sum64String(host)
	}
	return xxhash.Sum64String(m.Resource())
}

// wantedBy reports whether w is to be sent m. No webhook is told of itself, as word of a
// failure would fail in its turn.
func (m Message) wantedBy(w *model.Webhook) bool {
	types := w.GetEventTypes()
	return auth.Audience(w).SeesEvent(m.Event.Event) && m.Resource() != w.Name() &&
		(len(types) == 0 || slices.Contains(types, m.Type()) || slices.Contains(types, m.Kind()+".*"))
}

// Find returns the message that has an id, if w may be told of it. It fails with [store.ErrNotFound].
func Find(tx *store.Tx, w *model.Webhook, id string) (Message, error) {
	missing := store.Errorf(store.ErrNotFound, "there is no message %.80q for this webhook, or its event is no longer kept", id)
	number, place, _ := strings.Cut(strings.TrimPrefix(id, "msg_"), "_")
	index, err := strconv.ParseUint(number, 10, 31)
	cursor, ok := eventlog.ParseCursor(place)
	if err != nil || !ok {
		return Message{}, missing
	}
	e, err := eventlog.At(tx, cursor)
	found, err := store.Found(err)
	switch {
	case err != nil:
		return Message{}, err
	case !found || int(index) >= len(e.GetResources()) || !auth.Audience(w).SeesEvent(e.Event):
		return Message{}, missing
	}
	return Message{e, int(index)}, nil
}
