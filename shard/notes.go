package shard

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/boltfile"
	"github.com/shingle-proxy/shingle/store/sealing"
	"github.com/shingle-proxy/shingle/store/watch"
)

// The notes in the file's meta bucket.
var (
	formatKey = []byte("format") // diskFormat
	summedKey = []byte("summed") // there once every value has its checksum
	storeKey  = []byte("store")  // the store's uid
	seenKey   = []byte("seen")   // how far the process had seen the store get
	rosterKey = []byte("roster") // the last one seen
	keyKey    = []byte("key")    // the ids of the key-encryption keys that the records need
	gapsKey   = []byte("gaps")   // where the copy may differ from etcd
)

const diskFormat = "1"

// saved is what a file says of itself. The zero value is that of an empty one.
type saved struct {
	checkpoint watch.Checkpoint // of the partitions that are loaded
	seen       *model.Mark
	roster     *model.Roster
	gaps       *model.Gaps
}

func (s saved) held() (set model.PartitionSet) {
	for p := range s.checkpoint.Positions {
		set.Add(p)
	}
	return set
}

// readSaved refuses a file that this release, or this keyring, cannot use.
func readSaved(t tables, keyring *sealing.Keyring) (s saved, err error) {
	notes := make(map[string][]byte)
	if err := t.meta.walk(nil, func(key, value []byte) { notes[string(key)] = bytes.Clone(value) }); err != nil {
		return s, err
	}
	if format := notes[string(formatKey)]; string(format) != diskFormat {
		return s, fmt.Errorf("it has format %q, from a later release; remove it, and the shard reloads from etcd", format)
	}
	if err := checkKeys(notes[string(keyKey)], keyring); err != nil {
		return s, err
	}
	if uid := notes[string(storeKey)]; len(uid) == 8 {
		s.checkpoint.Store = binary.BigEndian.Uint64(uid)
	}
	s.checkpoint.Positions = make(map[model.Partition]model.Position)
	for p := range model.Partition(model.Partitions) {
		position, err := getPosition(t, p)
		if err != nil {
			return s, err
		}
		if position != (model.Position{}) {
			s.checkpoint.Positions[p] = position
		}
	}
	s.seen, s.gaps = new(model.Mark), new(model.Gaps)
	if notes[string(rosterKey)] != nil {
		s.roster = new(model.Roster)
	}
	for key, into := range map[string]proto.Message{string(seenKey): s.seen, string(gapsKey): s.gaps, string(rosterKey): s.roster} {
		if notes[key] != nil && proto.Unmarshal(notes[key], into) != nil {
			return s, boltfile.Damaged("its note %q cannot be read", key)
		}
	}
	if !t.meta.checked {
		s.gaps = &model.Gaps{Unchecked: s.held().Bytes()}
	}
	return s, nil
}

// note has a note written with the open batch. Any goroutine may call it.
func (d *disk) note(key, value []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open.notes[string(key)] = value
}

func (d *disk) noteMessage(key []byte, m proto.Message) {
	value, _ := proto.MarshalOptions{}.MarshalAppend([]byte{}, m) // it fails only for text that is not UTF-8, and these have none
	d.note(key, value)
}
