package store

import "github.com/shingle-proxy/shingle/internal/model"

// PutRenewTime writes back d, a serving record that was read in this transaction and has
// changed only in when its certificate is to be renewed. That is no edit of the domain: its
// generation, its update time and any rejection stay as they are.
func (tx *Tx) PutRenewTime(d *model.Domain) error { return tx.annotate(d.Key(), d) }
