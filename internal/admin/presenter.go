package admin

import (
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/model"
)

// A presenter turns records into resources, with as much as one caller may see. The file of
// each resource has its methods.
type presenter struct {
	config  *Config
	caller  auth.Caller
	issuing model.Issuing // see fleet
}
