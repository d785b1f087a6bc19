// Package sitefile reads and writes a site's configuration, or a policy, as YAML or JSON.
//
// A site file is the API's SiteConfig, field for field. The message's descriptor
// drives the reading, so a new field needs no code here. It also settles what
// YAML would guess at: where the field is text, 1.10 and no stay as written.
// Whether the values make sense together is for the API to say.
package sitefile

import (
	"errors"
	"fmt"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/internal/util/yamlfile"
)

// MaxBytes is the size of the largest site file.
const MaxBytes = 1 << 20

// maxPolicyBytes leaves the largest policy room for its indents and comments.
const maxPolicyBytes = 4 << 20

// Parse reads a site file. Its errors are fit to show to the file's author, and
// give the line and the field where there is one.
func Parse(file []byte) (*shinglev1.SiteConfig, error) {
	root, err := read(file, MaxBytes, "site", `a site needs at least "origins"`)
	if err != nil {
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

// ParsePolicy is [Parse] for a policy file.
func ParsePolicy(file []byte) (*shinglev1.Policy, error) {
	root, err := read(file, maxPolicyBytes, "policy", "to remove a policy, use `shingle policy delete`")
	if err != nil {
		return nil, err
	}
	p := new(shinglev1.Policy)
	if err := root.decodeMessage(p.ProtoReflect()); err != nil {
		return nil, err
	}
	return p, nil
}

// read returns the one document of a file that holds a noun.
func read(file []byte, limit int, noun, ifEmpty string) (element, error) {
	if len(file) > limit {
		return element{}, fmt.Errorf("the file is larger than the limit of %d MiB", limit>>20)
	}
	text, err := textutil.Decode(file)
	if err != nil {
		return element{}, err
	}
	node, err := readDocument(text)
	switch {
	case errors.Is(err, yamlfile.ErrSecondDocument):
		return element{}, fmt.Errorf("%w; give each %s a file of its own", err, noun)
	case err != nil:
		return element{}, err
	case node == nil:
		return element{}, errors.New("the file is empty; " + ifEmpty)
	}
	root := element{node: node}
	return root, root.checkExpansion(maxExpanded)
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
