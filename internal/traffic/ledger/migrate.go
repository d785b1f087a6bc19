package ledger

import (
	"context"
	"database/sql"
	_ "embed"
	"fmt"
	"strings"
)

//go:embed migrations/1.sql
var firstSchema string

// migrations each lead to the version of the schema that is their place, from 1. One that has been
// released never changes.
var migrations = []string{firstSchema}

// migrate brings the database up to the last of steps, all or nothing, unless l has done so.
func (l *Ledger) migrate(ctx context.Context, steps []string) error {
	if l.migrated.Load() {
		return nil
	}
	err := l.transact(ctx, func(tx *sql.Tx) error {
		for _, statement := range []string{l.dialect.lock, "CREATE TABLE IF NOT EXISTS shingle_schema (version INTEGER PRIMARY KEY)"} {
			if _, err := tx.ExecContext(ctx, statement); err != nil {
				return err
			}
		}
		var version int
		if err := tx.QueryRowContext(ctx, "SELECT COALESCE(MAX(version), 0) FROM shingle_schema").Scan(&version); err != nil {
			return err
		}
		if version > len(steps) {
			return fmt.Errorf("the database has version %d of the schema, and this release knows only %d; use the later release that wrote it", version, len(steps))
		}
		for _, step := range steps[version:] {
			version++
			script := strings.ReplaceAll(step, "{{clustered}}", l.dialect.clustered) + fmt.Sprintf("\nINSERT INTO shingle_schema VALUES (%d);", version)
			if _, err := tx.ExecContext(ctx, script); err != nil {
				return fmt.Errorf("migrate to version %d of the schema: %w", version, err)
			}
		}
		return nil
	})
	if err == nil {
		l.migrated.Store(true)
	}
	return err
}
