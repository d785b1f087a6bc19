package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
)

const (
	// saveInterval is how long changes are gathered before they are written.
	saveInterval = 150 * time.Millisecond
	// stampInterval is how often a file without changes is told what is reachable.
	stampInterval = time.Minute
)

// restore opens the file, and makes an idle entry of each answer that is still good.
func (c *Cache) restore(path, keyFile string) error {
	s, err := loadSealer(keyFile)
	if err != nil {
		return err
	}
	f, saved, err := openFile(path, s)
	if errors.Is(err, errUnreadable) {
		c.log.Warn("the disk cache cannot be read, and starts empty", "path", path, "error", err)
		f, saved, err = replaceFile(path, s)
	}
	if err != nil {
		return err
	}
	c.file, c.reached, c.unsaved = f, saved.reached, make(map[model.Key]struct{})

	// No name is served until the deployment's record is known, and the file's writer had none to save.
	isDeployment := func(a model.Answer) bool { return a.Key == model.DeploymentKey }
	if saved.beforeDeployment && len(saved.answers) > 0 && !slices.ContainsFunc(saved.answers, isDeployment) {
		oldest := slices.MinFunc(saved.answers, func(a, b model.Answer) int { return a.Position.Compare(b.Position) })
		saved.answers = append(saved.answers, model.Answer{Key: model.DeploymentKey, Position: oldest.Position})
		c.reached[model.DeploymentKey.Partition()] = slices.Max(c.reached[:])
		c.touch(model.DeploymentKey)
	}

	now := time.Now()
	var entries []*entry
	for _, answer := range saved.answers {
		if c.reached.expired(answer.Key.Partition(), now) {
			c.touch(answer.Key)
			continue
		}
		e := &entry{key: answer.Key, answer: answer, origin: fromDisk}
		c.entries[e.key], entries = e, append(entries, e)
		c.expiring.Add(e.key.Partition())
	}
	slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(sharing(a.key), sharing(b.key)) })
	for _, e := range entries {
		c.upstream.Subscribe(e.key)
		c.rest(e)
	}
	c.restored = len(entries)
	return nil
}

// sharing puts records before those that they depend on, which is the order in which
// a router lets go of them, and so the one in which to evict them.
func sharing(key model.Key) int {
	switch {
	case key.Kind != model.KindDomain:
		return 2
	case strings.HasPrefix(key.ID, "*."):
		return 1
	}
	return 0
}

// touch notes that the file is out of date for key.
func (c *Cache) touch(key model.Key) {
	if c.unsaved != nil {
		c.unsaved[key] = struct{}{}
	}
}

func (c *Cache) keepSaving(ctx context.Context) {
	ticker := time.NewTicker(saveInterval)
	defer ticker.Stop()
	stamped, failing := time.Now(), false
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		stamp := failing || time.Since(stamped) >= stampInterval
		if stamp {
			stamped = time.Now()
		}
		c.saving.Lock()
		err := c.save(stamp)
		c.saving.Unlock()
		if err != nil && !failing {
			c.log.Error("the disk cache is falling behind", "error", err)
		}
		failing = err != nil
	}
}

// save writes what has changed, and if stamp is set, does so even if nothing has.
// The caller holds c.saving.
func (c *Cache) save(stamp bool) error {
	if c.file == nil {
		return nil
	}
	c.mu.Lock()
	keys := c.unsaved
	if len(keys) == 0 && !stamp {
		c.mu.Unlock()
		return nil
	}
	c.unsaved = make(map[model.Key]struct{})
	changed := contents{reached: c.reached}
	var gone []model.Key
	for key := range keys {
		if e := c.entries[key]; e != nil && e.origin != unanswered {
			changed.answers = append(changed.answers, e.answer)
		} else {
			gone = append(gone, key)
		}
	}
	c.mu.Unlock()

	if err := c.file.write(changed, gone); err != nil {
		c.locked(func() { maps.Copy(c.unsaved, keys) })
		return fmt.Errorf("write the disk cache %s: %w", c.file.path, err)
	}
	return nil
}

// Close writes what the file lacks, and closes it. Memory goes on answering.
func (c *Cache) Close() error {
	c.saving.Lock()
	defer c.saving.Unlock()
	if c.file == nil {
		return nil
	}
	c.locked(c.pull)
	err := errors.Join(c.save(true), c.file.close())
	c.file = nil
	c.locked(func() { c.unsaved = nil })
	return err
}
