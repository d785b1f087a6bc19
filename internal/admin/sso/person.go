package sso

import (
	"cmp"
	"encoding/json"
	"strings"
	"unicode"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// maxName is longer than an email address or a subject may be.
const maxName = 256

// A person is someone whom the provider has vouched for.
type person struct {
	name    string // for people to read
	subject string // which the provider never gives to another
	groups  []string
}

// claims are what the provider says of a person.
type claims map[string]json.RawMessage

func (c claims) person(subject, groupsClaim string) person {
	name := cmp.Or(c.text("email"), c.text("preferred_username"), subject)
	// Where people can give any address, they could pass for a colleague. Some providers have
	// only addresses that their administrators set, and leave this claim out. Some quote it.
	if strings.Trim(string(c["email_verified"]), `"`) == "false" {
		name = subject
		delete(c, "email") // which can serve as the groups claim
	}
	return person{name: printable(name), subject: printable(subject), groups: c.list(groupsClaim)}
}

// text returns a claim, or "" if it is no string.
func (c claims) text(name string) (text string) {
	_ = json.Unmarshal(c[name], &text)
	return text
}

// list returns a claim that is a list of strings, or one alone.
func (c claims) list(name string) (items []string) {
	if only := c.text(name); only != "" {
		return []string{only}
	}
	_ = json.Unmarshal(c[name], &items)
	return items
}

// printable returns text that can go to a terminal.
func printable(text string) string {
	return textutil.Cut(strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text), maxName)
}
