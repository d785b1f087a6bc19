package store

import (
	"context"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
)

// MaxProcesses bounds the record of the fleet, all of which is read for each wait.
const MaxProcesses = 20_000

// These keys are outside the cluster's, since every change to those has each shard review the roster.
func (l layout) fleet() string { return string(l) + "fleet/" }
func (l layout) process(p model.Process) string {
	return l.fleet() + string(p.Kind) + "/" + p.Instance + "/" + p.ID
}

// Processes returns the routers and Envoys that are on record as running, and the position
// at which that was so.
func (s *Store) Processes(ctx context.Context) (processes []model.Process, at model.Position, err error) {
	err = s.View(ctx, func(tx *Tx) error {
		found, err := readRange(tx.ctx, tx.etcd, tx.keys.fleet(), clientv3.WithPrefix(), clientv3.WithRev(tx.revision), clientv3.WithKeysOnly())
		if err != nil {
			return err
		}
		processes, at = nil, tx.Position()
		for _, kv := range found.Kvs {
			kind, rest, _ := strings.Cut(string(kv.GetKey()[len(tx.keys.fleet()):]), "/")
			instance, id, _ := strings.Cut(rest, "/")
			processes = append(processes, model.Process{Kind: model.ProcessKind(kind), ID: id, Instance: instance})
		}
		return nil
	})
	return processes, at, err
}

// AddProcesses puts processes on record. Their instances have no slash.
func (s *Store) AddProcesses(ctx context.Context, processes []model.Process) error {
	return s.setProcesses(ctx, processes, []byte{})
}

// RemoveProcesses undoes [Store.AddProcesses].
func (s *Store) RemoveProcesses(ctx context.Context, processes []model.Process) error {
	return s.setProcesses(ctx, processes, nil)
}

func (s *Store) setProcesses(ctx context.Context, processes []model.Process, value []byte) error {
	for batch := range slices.Chunk(processes, maxOps/2) {
		err := s.Update(ctx, func(tx *Tx) error {
			for _, p := range batch {
				tx.set(tx.keys.process(p), value)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
