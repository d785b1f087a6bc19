// Package sitefile reads and writes a site's configuration as YAML or JSON.
//
// A site file is the API's SiteConfig, field for field. The message's descriptor
// drives the reading, so a new field needs no code here. It also settles what
// YAML would guess at: where the field is text, 1.10 and no stay as written.
// Whether the values make sense together is for the API to say.
package sitefile

import (
	"fmt"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// MaxBytes is the size of the largest site file.
const MaxBytes = 1 << 20

// Parse reads a site file. Its errors are fit to show to the file's author, and
// give the line and the field where there is one.
func Parse(file []byte) (*shinglev1.SiteConfig, error) {
	if len(file) > MaxBytes {
		return nil, fmt.Errorf("the file is larger than the limit of %d MiB", MaxBytes>>20)
	}
	text, err := textutil.Decode(file)
	if err != nil {
		return nil, err
	}
	node, err := readDocument(text)
	if err != nil {
		return nil, err
	}
	root := element{node: node}
	if err := root.checkExpansion(); err != nil {
		return nil, err
	}
	config := new(shinglev1.SiteConfig)
	if err := root.decodeMessage(config.ProtoReflect()); err != nil {
		if isWholeSite(root) {
			return nil, root.errorf("this is a whole site as the API returns it, and a site file is only its config; print that with `shingle site get -o yaml`")
		}
		return nil, err
	}
	return config, nil
}

func isWholeSite(root element) bool {
	entries, _ := root.entries() // with an error there are none
	for _, e := range entries {
		if e.key.Value == "config" {
			return true
		}
	}
	return false
}
