package backup

import (
	"strings"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/schema"
)

// revocations keeps a restore over the same store from bringing back tokens. A token that the
// backup has and that store lacks has been revoked since. Nothing is left out if it is nil.
type revocations struct {
	report   func()
	byTenant map[string]int32 // how many have been left out
}

// admit reports whether e is to be restored, given whether etcd has its key. It corrects the
// count in a tenant's usage, which a backup has after all tokens.
func (r *revocations) admit(e *model.BackupEntry, stored bool) (bool, error) {
	if r == nil {
		return true, nil
	}
	key := string(e.GetKey())
	switch {
	case strings.HasPrefix(key, schema.Tokens.Key()) && !stored:
		token := new(model.Token)
		_ = schema.Decode(e.GetValue(), token) // one that is damaged is counted for no tenant
		r.byTenant[token.GetTenant()]++
		if r.report != nil {
			r.report()
		}
		return false, nil
	case strings.HasPrefix(key, schema.Usages.Key(string(model.KindTenant))):
		usage, revoked := new(model.Usage), r.byTenant[key[strings.LastIndexByte(key, '/')+1:]]
		if revoked > 0 && schema.Decode(e.GetValue(), usage) == nil {
			usage.Tokens -= revoked
			var err error
			e.Value, err = schema.Encode(usage)
			return true, err
		}
	}
	return true, nil
}
