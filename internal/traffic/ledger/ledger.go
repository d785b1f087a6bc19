// Package ledger keeps traffic figures in SQL: SQLite on one machine, or PostgreSQL for a cluster.
//
// Both have one schema, and the same statements. Each write adds to the rows of a minute, an hour and
// a day at once, so nothing is rolled up later, and figures that come late are like any others.
package ledger

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"net/url"
	"path/filepath"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // registers the driver
)

// maxConnections is for each process. Many shards and routers share PostgreSQL's 100.
const maxConnections = 5

// A Ledger is a database of figures. It connects when it is first used, so a process starts
// while the database is away.
type Ledger struct {
	db       *sql.DB
	dialect  dialect
	migrated atomic.Bool
}

// A dialect is all in which the two databases differ.
type dialect struct {
	// clustered ends the definition of a table that is to be stored in the order of its key.
	clustered string
	// lock keeps other processes from migrating until the transaction ends.
	lock string
	// patience, if there is one, starts each transaction.
	patience string
}

// SQLite returns the ledger in a file, which is made if it is missing.
func SQLite(path string) (*Ledger, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// A transaction that starts as a reader fails at once if it cannot become the writer.
	name := url.URL{Scheme: "file", Path: path, RawQuery: "_txlock=immediate&_pragma=busy_timeout(60000)&_pragma=journal_mode(WAL)&_pragma=journal_size_limit(67108864)"}
	db, err := sql.Open("sqlite", name.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(maxConnections)
	return &Ledger{db: db, dialect: dialect{clustered: "WITHOUT ROWID", lock: "SELECT 1"}}, nil
}

// PostgreSQL returns the ledger at a URL.
func PostgreSQL(address string) (*Ledger, error) {
	config, err := pgx.ParseConfig(address)
	if err != nil { // which quotes the address, and cannot always find the password in a bad one
		return nil, errors.New("want a URL such as postgres://shingle:PASSWORD@db.example.net/shingle, with any odd character of the password percent-encoded")
	}
	// Few statements are ever repeated, and a pooler may not keep those that are prepared.
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	db := stdlib.OpenDB(*config)
	db.SetMaxOpenConns(maxConnections)
	// A writer that freezes would otherwise keep its locks on rows that all the others need.
	return &Ledger{db: db, dialect: dialect{lock: "SELECT pg_advisory_xact_lock(7700)", patience: "SET LOCAL idle_in_transaction_session_timeout = '10s'"}}, nil
}

// Close closes the connections.
func (l *Ledger) Close() error { return l.db.Close() }

// CopyTo writes a SQLite ledger, as it is at one moment, to a file that is empty or missing.
func (l *Ledger) CopyTo(ctx context.Context, path string) error {
	_, err := l.db.ExecContext(ctx, "VACUUM INTO $1", path)
	return err
}

// write runs fn in a transaction.
func (l *Ledger) write(ctx context.Context, fn func(*sql.Tx) error) error {
	if err := l.migrate(ctx, migrations); err != nil {
		return err
	}
	return l.transact(ctx, fn)
}

func (l *Ledger) transact(ctx context.Context, fn func(*sql.Tx) error) error {
	tx, err := l.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // which fails only if it has ended
	if _, err := tx.ExecContext(ctx, cmp.Or(l.dialect.patience, "SELECT 1")); err != nil {
		return err
	}
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// A querier is a database or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// read is [each] outside a transaction.
func (l *Ledger) read(ctx context.Context, query string, args, into []any, row func()) error {
	if err := l.migrate(ctx, migrations); err != nil {
		return err
	}
	return each(ctx, l.db, query, args, into, row)
}

// each scans every row of a query, and calls row after each.
func each(ctx context.Context, q querier, query string, args, into []any, row func()) error {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		row()
	}
	return rows.Err()
}

// exec runs one statement, and returns how many rows it has changed.
func (l *Ledger) exec(ctx context.Context, statement string, args ...any) (changed int64, err error) {
	if err := l.migrate(ctx, migrations); err != nil {
		return 0, err
	}
	result, err := l.db.ExecContext(ctx, statement, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}
