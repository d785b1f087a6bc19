package sso

import (
	"fmt"
	"slices"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// ranks are the roles that a person can have, highest first.
var ranks = []shinglev1.Token_Role{shinglev1.Token_OPERATOR, shinglev1.Token_PROVISIONER, shinglev1.Token_VIEWER}

// Roles gives the role of each group that has one.
type Roles map[string]shinglev1.Token_Role

// Set adds mappings such as "sre=operator,support=viewer".
func (r Roles) Set(text string) error {
	for mapping := range strings.SplitSeq(text, ",") {
		group, word, _ := strings.Cut(mapping, "=")
		group = strings.TrimSpace(group)
		role := shinglev1.Token_Role(shinglev1.Token_Role_value[strings.ToUpper(strings.TrimSpace(word))])
		if group == "" || !slices.Contains(ranks, role) {
			return fmt.Errorf("want GROUP=operator, GROUP=provisioner or GROUP=viewer, not %q", mapping)
		}
		if earlier, ok := r[group]; ok && earlier != role {
			return fmt.Errorf("the group %q is given two roles", group)
		}
		r[group] = role
	}
	return nil
}

// highest returns the highest role that any of the groups has.
func (r Roles) highest(groups []string) (_ shinglev1.Token_Role, ok bool) {
	for _, role := range ranks {
		if slices.ContainsFunc(groups, func(group string) bool { return r[group] == role }) {
			return role, true
		}
	}
	return shinglev1.Token_ROLE_UNSPECIFIED, false
}
