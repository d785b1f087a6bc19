package store_test

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/issuingdb"
)

func TestChallengesAreStillRead(t *testing.T) {
	want := &model.ChallengeAnswer{Question: "shop.example.com/token", Value: "token.thumbprint", ExpireUnix: 7}
	must(t, sample(t, "format1-challenges.json").View(t.Context(), func(tx *store.Tx) error {
		c, err := issuingdb.Challenges(tx, model.ChallengesKey(want.GetQuestion()))
		must(t, err)
		probe, err := issuingdb.Challenges(tx, model.ProbeKey)
		if len(c.GetAnswers()) != 1 || !proto.Equal(c.GetAnswers()[0], want) || string(probe.GetProbeKey()) != "the key" {
			t.Errorf("the records are %v and %v", c, probe)
		}
		return err
	}))
}
