package model

import "testing"

// Stored keys depend on these, so they can never change.
func TestPartitions(t *testing.T) {
	for key, want := range map[Key]Partition{
		TenantKey(""):                    0xef46db3751d8e999 % 1024, // XXH64's published value
		TenantKey("acme"):                0x00c,
		SiteKey("acme", "web"):           0x00c,
		{KindDomain, "shop.example.com"}: 0x2fc,
		{KindDomain, "*.example.com"}:    0x228,
	} {
		if got := key.Partition(); got != want {
			t.Errorf("%s is in partition %03x, want %03x", key, got, want)
		}
	}
}

func TestEpochOrdersBeforeRevision(t *testing.T) {
	ordered := []Position{{}, {1, 1}, {1, 900}, {2, 1}}
	for i, p := range ordered {
		for j, q := range ordered {
			if p.Before(q) != (i < j) || p.Max(q) != ordered[max(i, j)] {
				t.Errorf("%v and %v are out of order", p, q)
			}
		}
	}
}

func TestChangeTokens(t *testing.T) {
	want := Change{SiteKey("acme", "web"), Position{Epoch: 1_800_000_000, Revision: 42}}
	if got, err := ParseChange(want.Token()); got != want || err != nil {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	for _, token := range []string{"", "%", "MS4x", want.Token() + "=", Change{Position: want.Position}.Token()} {
		if got, err := ParseChange(token); err == nil {
			t.Errorf("%q parsed as %v", token, got)
		}
	}
}
