package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

const tailLines = 12

// children remembers every process that was started, running or not.
type children struct {
	mu  sync.Mutex
	all []*child
}

type child struct {
	name string
	log  *harness.Log
	kill func() // does nothing once the process has ended
	read int    // how much of log news has returned
}

func (c *children) add(name string, log *harness.Log, kill func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.all = append(c.all, &child{name: name, log: log, kill: kill})
}

func (c *children) killAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, child := range c.all {
		child.kill()
	}
}

// An excerpt is a part of one process's log.
type excerpt struct{ name, text string }

// news returns what each process has logged since the last call.
func (c *children) news() (news []excerpt) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, child := range c.all {
		if text := child.log.String()[child.read:]; text != "" {
			child.read += len(text)
			news = append(news, excerpt{child.name, text})
		}
	}
	return news
}

func (e excerpt) tail() string {
	lines := strings.Split(strings.TrimSpace(e.text), "\n")
	return strings.Join(lines[max(0, len(lines)-tailLines):], "\n")
}

// saveLogs writes a file for each process, numbered in the order of their starts. With
// no dir it does nothing.
func (c *children) saveLogs(dir string) error {
	if dir == "" {
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, child := range c.all {
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("%03d-%s.log", i, child.name)), []byte(child.log.String()), 0o600); err != nil {
			return err
		}
	}
	return nil
}
