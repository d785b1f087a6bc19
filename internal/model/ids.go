package model

import "regexp"

var (
	resourceID  = regexp.MustCompile(`^[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?$`)
	metadataKey = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$`)
)

// ValidID reports whether text may be the id of a tenant or a site.
func ValidID(text string) bool { return resourceID.MatchString(text) }

// ValidMetadataKey reports whether text may be a key of a record's metadata.
func ValidMetadataKey(text string) bool { return metadataKey.MatchString(text) }
