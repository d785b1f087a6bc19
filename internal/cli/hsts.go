package cli

import (
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// parseHSTS reads "MAX-AGE[,subdomains][,preload]", or "off", for which it returns nil.
func parseHSTS(text string) (hsts *shinglev1.Hsts, err error) {
	if text == "off" {
		return hsts, nil
	}
	bad := errors.New("give off, or a duration and any options, such as 365d,subdomains,preload")
	parts := strings.Split(text, ",")
	age, err := parseDuration(parts[0])
	if err != nil && parts[0] != "0" {
		return nil, bad
	}
	hsts = &shinglev1.Hsts{MaxAge: durationpb.New(age)}
	for _, option := range parts[1:] {
		switch option {
		case "subdomains":
			hsts.IncludeSubdomains = true
		case "preload":
			hsts.Preload = true
		default:
			return nil, bad
		}
	}
	return hsts, nil
}

func describeHSTS(hsts *shinglev1.Hsts) string {
	if hsts == nil {
		return ""
	}
	text := "a year"
	if age := hsts.GetMaxAge(); age != nil {
		text = fmt.Sprint(age.GetSeconds(), " seconds")
	}
	if hsts.GetIncludeSubdomains() {
		text += ", subdomains"
	}
	if hsts.GetPreload() {
		text += ", preload"
	}
	return text
}
