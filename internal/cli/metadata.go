package cli

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
)

// maxAttempts bounds how often an edit starts again because another got in first.
const maxAttempts = 8

// A metadataEdit is the flags that add to a resource's metadata and take from it.
type metadataEdit struct {
	set    map[string]string
	remove []string
}

func (e *metadataEdit) addSetFlag(cmd *cobra.Command) {
	e.set = make(map[string]string)
	cmd.Flags().Func("metadata", "set a note, as `KEY=VALUE`; may be repeated", func(text string) error {
		key, value, ok := strings.Cut(text, "=")
		if !ok || key == "" {
			return errors.New("give KEY=VALUE")
		}
		e.set[key] = value
		return nil
	})
}

func (e *metadataEdit) addRemoveFlag(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&e.remove, "remove-metadata", nil, "remove the note with this `KEY`; may be repeated")
}

// An annotated message has metadata.
type annotated interface {
	message
	GetEtag() string
	GetMetadata() map[string]string
}

// updateWithMetadata calls update with the metadata that results from e. An
// update replaces the whole map, so this reads it first and holds the update to
// what it read: another writer's keys are never lost.
func updateWithMetadata[M annotated](ctx context.Context, r resource[M], name string, w *write, e metadataEdit,
	update func(metadata map[string]string, etag string) (M, error),
) (M, error) {
	if len(e.set)+len(e.remove) == 0 {
		return update(nil, w.etag)
	}
	for attempt := 1; ; attempt++ {
		m, err := r.get(ctx, name)
		if err != nil {
			return m, err
		}
		metadata := make(map[string]string)
		maps.Copy(metadata, m.GetMetadata())
		for _, key := range e.remove {
			delete(metadata, key)
		}
		maps.Copy(metadata, e.set)

		m, err = update(metadata, cmp.Or(w.etag, m.GetEtag()))
		if statusCode(err) != codes.Aborted || w.etag != "" || attempt == maxAttempts {
			return m, err
		}
	}
}
