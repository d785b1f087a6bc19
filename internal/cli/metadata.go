package cli

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// A metadataEdit is the flags that add to a resource's metadata and take from it.
type metadataEdit struct {
	set    map[string]string
	remove []string
}

// addMetadata adds --metadata, which fills in *to.
func addMetadata(cmd *cobra.Command, to *map[string]string) *metadataEdit {
	e := &metadataEdit{set: make(map[string]string)}
	*to = e.set
	cmd.Flags().Func("metadata", "set a note, as `KEY=VALUE`; may be repeated", func(text string) error {
		key, value, ok := strings.Cut(text, "=")
		if !ok || key == "" || strings.Contains(key, "`") { // which a mask would take for quoting
			return errors.New("give KEY=VALUE")
		}
		e.set[key] = value
		return nil
	})
	return e
}

func (e *metadataEdit) addRemoveFlag(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&e.remove, "remove-metadata", nil, "remove the note with this `KEY`; may be repeated")
}

// paths names each key for an update mask, so that the others are left alone.
func (e *metadataEdit) paths() []string {
	keys := slices.AppendSeq(slices.Clone(e.remove), maps.Keys(e.set))
	for i, key := range keys {
		keys[i] = "metadata." + key
	}
	return keys
}
