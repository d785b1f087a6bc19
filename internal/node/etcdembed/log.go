package etcdembed

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"go.uber.org/zap/zapcore"
)

// A logCore passes on what etcd logs. Its warnings are mostly advice for a member with
// ports and peers, so they are only for debugging, but for that of a slow disk.
type logCore struct{ log *slog.Logger }

func (c logCore) Enabled(level zapcore.Level) bool { return level >= zapcore.WarnLevel }
func (c logCore) Sync() error                      { return nil }

func (c logCore) With(fields []zapcore.Field) zapcore.Core {
	return logCore{slog.New(c.log.Handler().WithAttrs(attributes(fields)))}
}

func (c logCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

func (c logCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	level := slog.LevelDebug
	switch {
	case entry.Message == "failed to update storage version": // as a new member may, until its first commit
	case entry.Level >= zapcore.ErrorLevel:
		level = slog.LevelError
	case entry.Message == "slow fdatasync":
		level = slog.LevelWarn
	}
	c.log.LogAttrs(context.Background(), level, "etcd: "+entry.Message, attributes(fields)...)
	return nil
}

func attributes(fields []zapcore.Field) (attrs []slog.Attr) {
	values := zapcore.NewMapObjectEncoder()
	for _, field := range fields {
		field.AddTo(values)
	}
	for _, key := range slices.Sorted(maps.Keys(values.Fields)) {
		attrs = append(attrs, slog.Any(key, values.Fields[key]))
	}
	return attrs
}
