package main

import (
	"iter"
	"slices"

	"go.yaml.in/yaml/v3"
)

// A node is a part of a YAML document, which keeps the order of its keys. One that is absent
// has no children.
type node struct{ *yaml.Node }

// parse panics on what is not YAML, as all its input is this program's or gnostic's.
func parse(text string) node {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		panic(err)
	}
	return node{document.Content[0]}
}

func scalar(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

func (n node) exists() bool { return n.Node != nil }

// items returns those of a list.
func (n node) items() (items []node) {
	if n.exists() {
		for _, item := range n.Content {
			items = append(items, node{item})
		}
	}
	return items
}

// members yields those of a map.
func (n node) members() iter.Seq2[string, node] {
	return func(yield func(string, node) bool) {
		for pair := range slices.Chunk(n.items(), 2) {
			if !yield(pair[0].Value, pair[1]) {
				return
			}
		}
	}
}

func (n node) at(path ...string) node {
	if len(path) == 0 {
		return n
	}
	for key, value := range n.members() {
		if key == path[0] {
			return value.at(path[1:]...)
		}
	}
	return node{}
}

func (n node) set(key string, value node) {
	if old := n.at(key); old.exists() {
		*old.Node = *value.Node
	} else {
		n.Content = append(n.Content, scalar(key), value.Node)
	}
}

func (n node) remove(key string) {
	if i := slices.Index(n.Content, n.at(key).Node); i > 0 {
		n.Content = slices.Delete(n.Content, i-1, i+1)
	}
}

// drop removes the items of a list for which unwanted is true.
func (n node) drop(unwanted func(node) bool) {
	n.Content = slices.DeleteFunc(n.Content, func(item *yaml.Node) bool { return unwanted(node{item}) })
}

// merge gives the map n the members of other. Maps that both have are merged in turn.
func (n node) merge(other node) {
	for key, value := range other.members() {
		if old := n.at(key); old.exists() && old.Kind == yaml.MappingNode {
			old.merge(value)
		} else {
			n.set(key, value)
		}
	}
}

// walk calls visit for n and all beneath it.
func (n node) walk(visit func(node)) {
	visit(n)
	for _, item := range n.items() {
		item.walk(visit)
	}
}
