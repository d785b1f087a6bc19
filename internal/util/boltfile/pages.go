package boltfile

import (
	"encoding/binary"
	"hash/fnv"
	"os"

	bolt "go.etcd.io/bbolt"
)

// bbolt's layout on disk, which is in the machine's byte order. See its internal/common package.
const (
	pageHeaderSize  = 16 // id (8), type (2), count (2), overflow (4)
	branchEntrySize = 16 // the key's place (8), the child's id (8)
	metaSize        = 64 // of which the last 8 are a checksum
	metaFreelist    = 32 // where in that the freelist's id is
	longFreelist    = 0xffff

	branchPage, leafPage, freelistPage = 0x01, 0x02, 0x10
)

var native = binary.NativeEndian

// pages finds the damage that no recover would survive. bbolt follows a branch that leads to
// itself until the stack is spent, allocates for whatever length a header states, and keeps its
// lock if it finds no meta page. Its own Check does the same, in a goroutine of its own.
type pages struct {
	file *os.File
	size int64 // of one
}

func (p pages) read(id uint64, offset, length int64) ([]byte, error) {
	data := make([]byte, length)
	if _, err := p.file.ReadAt(data, int64(id)*p.size+offset); err != nil {
		return nil, Damaged("page %d cannot be read: %v", id, err)
	}
	return data, nil
}

// meta returns one of the two meta pages, or nil if it fails its checksum.
func (p pages) meta(id uint64) ([]byte, error) {
	meta, err := p.read(id, pageHeaderSize, metaSize)
	if err != nil {
		return nil, err
	}
	sum := fnv.New64a()
	sum.Write(meta[:metaSize-8])
	if sum.Sum64() != native.Uint64(meta[metaSize-8:]) {
		return nil, nil
	}
	return meta, nil
}

// checkUsable makes sure that a transaction can begin. One meta page may be in the middle of a write.
func (p pages) checkUsable() error {
	for _, id := range [...]uint64{1, 0} {
		if meta, err := p.meta(id); err != nil || meta != nil {
			return err
		}
	}
	return Damaged("it has no meta page")
}

// checkAtRest checks a file that nothing is writing. It leaves out the leaves of a large one,
// which would hold up a start for as long as the disk takes to read it all.
func (p pages) checkAtRest(tx *bolt.Tx) error {
	var metas [2][]byte
	for id := range metas {
		metas[id], _ = p.meta(uint64(id))
		if metas[id] == nil {
			return Damaged("meta page %d fails its checksum", id)
		}
	}
	if _, err := p.read(0, tx.Size()-1, 1); err != nil {
		return Damaged("it has been cut short")
	}
	w := p.walk(tx)
	if err := w.buckets(tx, tx.Size() <= smallFile); err != nil {
		return err
	}
	return w.freelist(native.Uint64(metas[tx.ID()%2][metaFreelist:]))
}

// check checks every page that a transaction sees.
func (p pages) check(tx *bolt.Tx) error { return p.walk(tx).buckets(tx, true) }

// A pageWalk makes sure that pages lie within the file, and that none has two uses.
type pageWalk struct {
	pages
	used []bool
}

func (p pages) walk(tx *bolt.Tx) pageWalk { return pageWalk{p, make([]bool, tx.Size()/p.size)} }

func (w pageWalk) claim(id uint64) error {
	if id < 2 || id >= uint64(len(w.used)) || w.used[id] {
		return Damaged("page %d is outside the file, or has two uses", id)
	}
	w.used[id] = true
	return nil
}

type pageHeader struct {
	kind        uint16
	count, room int64 // how many entries it has, and the bytes that there are for them
}

// header reads that of a page which has been claimed, and claims the pages that it runs on into.
func (w pageWalk) header(id uint64) (pageHeader, error) {
	data, err := w.read(id, 0, pageHeaderSize)
	if err != nil {
		return pageHeader{}, err
	}
	if native.Uint64(data) != id {
		return pageHeader{}, Damaged("page %d has the wrong header", id)
	}
	overflow := uint64(native.Uint32(data[12:]))
	for i := range overflow {
		if err := w.claim(id + 1 + i); err != nil {
			return pageHeader{}, err
		}
	}
	return pageHeader{native.Uint16(data[8:]), int64(native.Uint16(data[10:])), int64(overflow+1)*w.size - pageHeaderSize}, nil
}

func (w pageWalk) buckets(tx *bolt.Tx, leaves bool) error {
	if err := w.tree(uint64(tx.Cursor().Bucket().Root()), true); err != nil {
		return err
	}
	return tx.ForEach(func(name []byte, b *bolt.Bucket) error {
		switch {
		case b == nil:
			return Damaged("%.16q is not a bucket", name)
		case b.Root() == 0: // it is small, and lies within its parent's page
			return nil
		}
		return w.tree(uint64(b.Root()), leaves)
	})
}

// tree walks a bucket level by level. All its leaves are on the last.
func (w pageWalk) tree(root uint64, leaves bool) error {
	if err := w.claim(root); err != nil {
		return err
	}
	for queue := []uint64{root}; len(queue) > 0; queue = queue[1:] {
		h, err := w.header(queue[0])
		switch {
		case err != nil:
			return err
		case h.kind == leafPage && !leaves:
			return nil
		case h.kind == leafPage:
			continue
		case h.kind != branchPage || h.count == 0 || h.count*branchEntrySize > h.room:
			return Damaged("page %d is neither a branch nor a leaf", queue[0])
		}
		entries, err := w.read(queue[0], pageHeaderSize, h.count*branchEntrySize)
		if err != nil {
			return err
		}
		for ; len(entries) > 0; entries = entries[branchEntrySize:] {
			child := native.Uint64(entries[8:])
			if err := w.claim(child); err != nil {
				return err
			}
			queue = append(queue, child)
		}
	}
	return nil
}

// freelist makes sure that no page which is in use would be written over.
func (w pageWalk) freelist(id uint64) error {
	if err := w.claim(id); err != nil {
		return err
	}
	h, err := w.header(id)
	if err != nil {
		return err
	}
	ids, err := w.read(id, pageHeaderSize, h.room)
	if err != nil {
		return err
	}
	count := uint64(h.count)
	if count == longFreelist { // its length comes first
		count, ids = native.Uint64(ids), ids[8:]
	}
	if h.kind != freelistPage || count > uint64(len(ids)/8) {
		return Damaged("page %d is not a freelist", id)
	}
	for i := range count {
		if err := w.claim(native.Uint64(ids[8*i:])); err != nil {
			return err
		}
	}
	return nil
}
