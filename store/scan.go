package store

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/store/schema"
)

const (
	// ScanPage is how many values a read of a large range takes at once.
	ScanPage = 512
	// maxPaged is the most keys that a range may have and still be read page by page.
	maxPaged = 8 * ScanPage
)

// A scanner reads any number of keys in order, in bounded memory and linear time.
//
// etcd walks all of a range to return a page of it, and holds up writers meanwhile. So a
// large range is cut where the layout cuts it: by class, partition, tenant or segment.
// The pieces adjoin, so a key that fits no layout is read all the same.
type scanner struct {
	etcd     clientv3.KV
	revision int64
	visit    func(key string, kv *mvccpb.KeyValue) error
	visited  int
}

// Scan calls visit with each key that starts with class, less the root. At revision 0 each
// page is as it is by then. It fails with [ErrConflict] if the revision is compacted.
func (s *Store) Scan(ctx context.Context, class string, revision int64, visit func(key string, kv *mvccpb.KeyValue) error) error {
	sc := &scanner{etcd: s.client, revision: revision, visit: func(key string, kv *mvccpb.KeyValue) error {
		return visit(key[len(s.root):], kv)
	}}
	prefix := s.root + class
	return sc.walk(ctx, prefix, prefix, clientv3.GetPrefixRangeEnd(prefix))
}

// walk reads a half-open range, whose keys are expected to start with folder.
func (s *scanner) walk(ctx context.Context, folder, from, to string) error {
	for from < to {
		last, left, err := s.page(ctx, from, to)
		if err != nil || left == 0 {
			return err
		}
		from = last + "\x00"
		rest, inside := strings.CutPrefix(last, folder)
		child, _, nested := strings.Cut(rest, "/")
		if left <= maxPaged || !inside || !nested {
			continue
		}
		// Numbered children follow each other, so there is no need to ask for the next.
		for ok := true; ok && from < to; {
			before, start := s.visited, folder+child+"/"
			end := clientv3.GetPrefixRangeEnd(start)
			child, ok = successor(child)
			if ok {
				end = folder + child + "/"
			}
			end = min(end, to)
			if err := s.walk(ctx, start, from, end); err != nil {
				return err
			}
			from, ok = end, ok && (s.visited > before || strings.HasPrefix(last, start))
		}
	}
	return nil
}

// successor returns the partition after one, or a segment of the log some way after one.
func successor(child string) (string, bool) {
	n, err := strconv.ParseUint(child, 16, 63)
	switch len(child) {
	case schema.PartitionWidth - 1:
		n++
	case 16:
		n += maxPaged / SegmentSpan
	default:
		return "", false
	}
	next := fmt.Sprintf("%0*x", len(child), n)
	return next, err == nil && len(next) == len(child) && next > child
}

// page visits the first keys of a range, and returns the last of them and how many are left.
func (s *scanner) page(ctx context.Context, from, to string) (last string, left int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, BulkTimeout)
	defer cancel()
	resp, err := ReadRange(ctx, s.etcd, from, clientv3.WithRange(to), clientv3.WithRev(s.revision), clientv3.WithLimit(ScanPage))
	if err != nil {
		return "", 0, err
	}
	for _, kv := range resp.Kvs {
		last = string(kv.GetKey())
		if err := s.visit(last, kv); err != nil {
			return "", 0, err
		}
	}
	s.visited += len(resp.Kvs)
	return last, resp.Count - int64(len(resp.Kvs)), nil
}
