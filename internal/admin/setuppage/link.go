package setuppage

import (
	"encoding/base64"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/sealing"
)

// sealContext keeps any other sealed secret from passing for a link.
const sealContext = "set-up link"

// Token returns the last segment of the path of a link. It hides the grant, which names a tenant.
func Token(keys *sealing.Keyring, grant *model.SetupGrant) (string, error) {
	plain, err := proto.Marshal(grant)
	if err != nil {
		return "", err
	}
	sealed, err := proto.Marshal(keys.Seal(plain, sealContext))
	return base64.RawURLEncoding.EncodeToString(sealed), err
}

// open is the inverse of [Token]. It returns nil for anything else.
func open(keys *sealing.Keyring, token string) *model.SetupGrant {
	var (
		sealed model.Sealed
		grant  model.SetupGrant
	)
	wire, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || proto.Unmarshal(wire, &sealed) != nil {
		return nil
	}
	plain, err := keys.Open(&sealed, sealContext)
	if err != nil || proto.Unmarshal(plain, &grant) != nil {
		return nil
	}
	return &grant
}
