package membership

import (
	"context"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// MaxProcesses bounds the record of the fleet, all of which is read for each wait.
const MaxProcesses = 20_000

func processKey(p model.Process) string {
	return schema.Fleet.Key(string(p.Kind), p.Instance, p.ID)
}

// Processes returns the routers and Envoys that are on record as running, and the position
// at which that was so.
func Processes(ctx context.Context, s *store.Store) (processes []model.Process, at model.Position, err error) {
	err = s.View(ctx, func(tx *store.Tx) error {
		found, err := tx.Range(schema.Fleet.Key(), clientv3.WithPrefix(), clientv3.WithKeysOnly())
		if err != nil {
			return err
		}
		processes, at = nil, tx.Position()
		for _, kv := range found.Kvs {
			kind, rest, _ := strings.Cut(string(kv.GetKey()[len(schema.Fleet.Key()):]), "/")
			instance, id, _ := strings.Cut(rest, "/")
			processes = append(processes, model.Process{Kind: model.ProcessKind(kind), ID: id, Instance: instance})
		}
		return nil
	})
	return processes, at, err
}

// AddProcesses puts processes on record. Their instances have no slash.
func AddProcesses(ctx context.Context, s *store.Store, processes []model.Process) error {
	return writeProcesses(ctx, s, processes, (*store.Tx).Mark)
}

// RemoveProcesses undoes [AddProcesses].
func RemoveProcesses(ctx context.Context, s *store.Store, processes []model.Process) error {
	return writeProcesses(ctx, s, processes, (*store.Tx).Delete)
}

func writeProcesses(ctx context.Context, s *store.Store, processes []model.Process, write func(tx *store.Tx, key string)) error {
	for batch := range slices.Chunk(processes, store.MaxOps/2) {
		err := s.Update(ctx, func(tx *store.Tx) error {
			for _, p := range batch {
				write(tx, processKey(p))
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
