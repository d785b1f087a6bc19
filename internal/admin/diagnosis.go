package admin

import (
	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
)

// showDiagnosis gives m what is wrong with d.
func (c *call) showDiagnosis(tx *store.Tx, d *model.Domain, m *shinglev1.Domain) error {
	status, err := tx.Status(d)
	m.Problems = status.GetChecker()
	if p := status.GetIssuer(); p != nil {
		m.Problems = append(m.Problems, p)
	}
	return err
}
