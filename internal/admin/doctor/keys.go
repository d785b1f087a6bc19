package doctor

import (
	"fmt"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
)

func (e *exam) keys() (sound string) {
	if !e.storeAnswered("who has which key") {
		return ""
	}
	sealing := e.Keys.Needed[0]
	e.addAny(model.TallyOf(e.Keys.Lacks()...), failure, shinglev1.Finding_KEY_MISSING, "a key file will not do",
		"Give those shards the whole key file, which needs no restart. `shingle store key status` shows who has which key.")
	if len(e.Keys.Needed) > 1 {
		e.add(warning, shinglev1.Finding_KEY_ROTATION_UNFINISHED, fmt.Sprintf("the rotation to key %s has not finished", sealing),
			fmt.Sprintf("Unless it is running, run `shingle store key rotate %s`. Keep the old key until then.", sealing))
	}
	var silent []string
	for _, shard := range e.Keys.Shards {
		if shard.Silence() != "" {
			silent = append(silent, shard.ID)
		}
	}
	e.addAny(model.TallyOf(silent...), warning, shinglev1.Finding_NOT_CHECKED, "shards that have not said which keys they have", "Check again once they are running.")
	return "every shard has key " + sealing + ", which seals every secret"
}
