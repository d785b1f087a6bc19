package store

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/store/schema"
)

// The log of events is in the order of commits, yet a key cannot hold the revision of
// its own commit, and a counter would make any two writers abort each other. So the log
// is cut into numbered segments. A writer only compares the head, which says what segment
// is open, and a reader sorts each segment by revision. The writer that finds the open
// one too old starts the next, which costs those in flight one retry.

const (
	// SegmentSpan is how many revisions a segment stays open for, which bounds its records.
	SegmentSpan = 128
	maxDetail   = 512
)

// Record adds e to the log, if the transaction commits. It is put down to the author,
// or to Shingle if none is set. Events that differ only in their resources become one.
// However many there are, they cost one comparison and at most two operations.
func (tx *Tx) Record(e *model.Event) {
	e = proto.CloneOf(e)
	if e.GetDetail() != "" {
		e.Detail = textutil.Clip(textutil.Scrub(e.GetDetail()), maxDetail)
	}
	resources, uids := e.GetResources(), e.GetResourceUids()
	for _, earlier := range slices.Backward(tx.events) {
		if slices.ContainsFunc(resources, func(r string) bool { return slices.Contains(earlier.GetResources(), r) }) {
			break // a resource's events stay in order
		}
		e.Resources, e.ResourceUids = earlier.GetResources(), earlier.GetResourceUids()
		if proto.Equal(e, earlier) && (len(uids) == 0) == (len(earlier.GetResourceUids()) == 0) {
			earlier.Resources, earlier.ResourceUids = append(earlier.Resources, resources...), append(earlier.ResourceUids, uids...)
			return
		}
	}
	e.Resources, e.ResourceUids = resources, uids
	tx.events = append(tx.events, e)
}

// RecordEffects is [Tx.Record] for what follows from a write, such as a domain's going live. The
// log has these after the transaction's other events, so that a cause comes before its effect.
func (tx *Tx) RecordEffects(events ...*model.Event) { tx.effects = append(tx.effects, events...) }

// putEvents turns what was recorded into writes.
func (tx *Tx) putEvents() error {
	for _, e := range tx.effects {
		tx.Record(e)
	}
	tx.effects = nil
	if len(tx.events) == 0 {
		return nil
	}
	key, head := schema.EventHead.Key(), new(model.EventHead)
	exists, err := tx.Get(key, head)
	if err != nil {
		return err
	}
	if !exists || tx.revision-tx.reads[key].GetModRevision() >= SegmentSpan {
		if exists {
			head.Segment++
		}
		if err := tx.Put(key, head); err != nil {
			return err
		}
	}
	record := &model.EventRecord{UnixMilli: tx.now.UnixMilli(), Author: tx.author, Person: tx.person, Events: tx.events}
	return tx.Put(schema.Events.Key(schema.Number(head.GetSegment()), schema.Number(NewUID())), record)
}

// SetAuthor names the token to which this transaction's versions and events are put down.
func (tx *Tx) SetAuthor(tokenID string) { tx.author = tokenID }

// Author returns the id of the token that [Tx.SetAuthor] named, or "" for Shingle itself.
func (tx *Tx) Author() string { return tx.author }

// SetPerson names the person whose token the author is.
func (tx *Tx) SetPerson(name string) { tx.person = name }

// Person returns what [Tx.SetPerson] named.
func (tx *Tx) Person() string { return tx.person }
