package main

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/shingle-proxy/shingle/loadtest/chaos/plan"
)

const (
	copyFile = "shard.db"
	noLimit  = math.MaxUint64
)

// damage harms the file of a shard that is not running. bbolt leaves old versions of its
// pages about, so each harm goes to every place where its target is found.
func damage(kind plan.Kind, path string) error {
	if kind == plan.Blank {
		return os.RemoveAll(filepath.Dir(path))
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	harmed := slices.Clone(data)
	switch kind {
	case plan.FlipBits:
		// A shard that holds no site still has some of the domains.
		for _, target := range []string{canary, "cold-1"} {
			flipped := []byte(target)
			flipped[0] ^= 1
			harmed = bytes.ReplaceAll(harmed, []byte(target), flipped)
		}
	case plan.Truncate:
		harmed = harmed[:min(len(harmed)/2, 64<<10)]
	case plan.ZeroPages:
		for page := range slices.Chunk(harmed, os.Getpagesize()) {
			if bytes.Contains(page, []byte("cold-10")) {
				clear(page)
			}
		}
	}
	if bytes.Equal(harmed, data) {
		return fmt.Errorf("found nothing to damage in %s", path)
	}
	return os.WriteFile(path, harmed, 0o600)
}
