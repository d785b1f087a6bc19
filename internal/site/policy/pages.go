package policy

// The keys of the pages that are not for a status.
const (
	AnyError    = "error"
	Maintenance = "maintenance"
	Pending     = "pending"
	Suspended   = "suspended"
)

// PageKeys are all the keys that a policy's pages may have.
var PageKeys = []string{"401", "403", "404", "413", "429", "502", "503", "504", AnyError, Maintenance, Pending, Suspended}

// Page returns the most specific layer that has a page fit for one of the [PageKeys], or nil,
// and the key of that page.
func (s Stack) Page(key string) (from *Layer, found string) {
	fit := []string{key, AnyError}
	switch key {
	case Maintenance:
		fit = []string{key, "503", AnyError}
	case Pending, Suspended:
		fit = []string{key}
	}
	from = s.last(func(l *Layer) bool {
		for _, found = range fit {
			if l.GetPages()[found] != "" {
				return true
			}
		}
		return false
	})
	return from, found
}
