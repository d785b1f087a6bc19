package textutil

import "testing"

func TestTextIsShortenedBetweenCharacters(t *testing.T) {
	for _, tt := range []struct{ text, cut, clipped string }{
		{"", "", ""},
		{"abcdef", "abcdef", "abcdef"},
		{"abcdefg", "abcdef", "abc..."},
		{"éééé", "ééé", "é..."},
		{"aééé", "aéé", "aé..."},
		{"a\xffb", "ab", "ab"},
	} {
		if cut, clipped := Cut(tt.text, 6), Clip(tt.text, 6); cut != tt.cut || clipped != tt.clipped {
			t.Errorf("%q: got %q and %q, want %q and %q", tt.text, cut, clipped, tt.cut, tt.clipped)
		}
	}
}

func TestOnlyOneIsSingular(t *testing.T) {
	for n, want := range []string{"0 sites", "1 site", "2 sites"} {
		if got := Count(n, "site"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
