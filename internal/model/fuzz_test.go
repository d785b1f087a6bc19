package model

import (
	"math"
	"testing"
)

func FuzzParsePosition(f *testing.F) {
	for _, seed := range []string{"0.0", "tn3k1c.2s", "Z.+1", "-1.-1", "1", "1.", "1.2.3", "zzzzzzzzzzzzzz.1", Position{math.MaxInt64, math.MinInt64}.String()} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, ok := ParsePosition(text)
		if again, _ := ParsePosition(p.String()); again != p || !ok && p != (Position{}) {
			t.Errorf("got %v, %v, and from that %v", p, ok, again)
		}
	})
}

func FuzzParseChange(f *testing.F) {
	token := Change{SiteKey("acme", "web"), Position{1, 2}}.Token()
	for _, seed := range []string{token, token + "=", token[:7], "\n" + token, Change{Key: Key{Kind: KindDomain}}.Token(), ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, token string) {
		c, err := ParseChange(token)
		if err != nil {
			if c != (Change{}) {
				t.Errorf("refused, and yet got %+v", c)
			}
			return
		}
		if again, err := ParseChange(c.Token()); again != c || c.Key.Kind == "" || c.Key.ID == "" || c.Key.Partition() >= Partitions {
			t.Errorf("got %+v, and from its token %+v, %v", c, again, err)
		}
	})
}

func FuzzChangeToken(f *testing.F) {
	f.Add("acme/web", int64(1), int64(2))
	f.Add("a b/\xff\n", int64(math.MinInt64), int64(math.MaxInt64))
	f.Fuzz(func(t *testing.T, id string, epoch, revision int64) {
		want := Change{Key{KindSite, id}, Position{epoch, revision}}
		if got, err := ParseChange(want.Token()); got != want && id != "" {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}
