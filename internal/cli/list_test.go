package cli

import (
	"strings"
	"testing"
)

// firstColumn returns that of a table, less its heading.
func firstColumn(table string) (cells []string) {
	for _, line := range strings.Split(strings.TrimSpace(table), "\n")[1:] {
		cells = append(cells, strings.Fields(line)[0])
	}
	return cells
}

func TestListsAreSearchedAndCounted(t *testing.T) {
	sh, _ := online(t)
	sh.ok("tenant create globex --display-name", "Globex Workshop")
	sh.ok("site put globex/shop --origin http://127.0.0.1:3000")
	for _, name := range []string{"shop.example.com", "www.example.com", "bücher.example", "old-shop.example.com"} {
		sh.ok("domain add --verified --site acme/web " + name)
	}
	sh.ok("domain add a.workshop.example --site globex/shop")
	sh.ok("domain delete old-shop.example.com")
	sh.ok("tenant suspend globex")

	for line, want := range map[string][]string{
		"domain list":                             {"a.workshop.example", "shop.example.com", "www.example.com", "xn--bcher-kva.example"},
		"domain list shop":                        {"a.workshop.example", "shop.example.com"},
		"domain list SHOP*":                       {"shop.example.com"},
		"domain list BÜch":                        {"xn--bcher-kva.example"},
		"domain list shop --tenant acme":          {"shop.example.com"},
		"domain list shop --deleted":              {"old-shop.example.com"},
		"domain list --site globex/shop":          {"a.workshop.example"},
		"domain list --actor operator":            {"a.workshop.example"},
		"domain list --actor tenant":              nil,
		"domain list --site acme/web --deleted":   {"old-shop.example.com"},
		"domain list --site acme/web --limit 1 w": {"www.example.com"},
		"tenant list shop":                        {"globex"},
		"site list shop":                          {"globex/shop"},
	} {
		equal(t, firstColumn(sh.ok(line)), want)
	}
	equal(t, firstColumn(sh.ok("domain list --site acme/web --filter", "hostname:www OR hostname:shop")), []string{"shop.example.com", "www.example.com"})

	for line, want := range map[string]string{
		"domain list": "", "domain list shop": "2 domains\n", "domain list --limit 3": "3 of 4 domains\n", "domain list --limit 4": "",
		"domain list shop -o json": "", "token list --limit 1": "",
	} {
		equal(t, sh.run(line).stderr, want)
	}
	equal(t, sh.run("domain list example.com --count"), result{stdout: "2\n"})
	equal(t, sh.ok("domain list --deleted --count -o json"), "{\n  \"total_size\": 1,\n  \"total_size_estimated\": false\n}\n")
	equal(t, sh.as("acme").ok("domain list shop --count"), "1\n")

	sh.fails(exitUsage, "the text to search for is empty", "domain list", "")
	sh.fails(exitUsage, `unexpected argument "b"`, "domain list a b")
	sh.fails(exitUsage, `unexpected argument "true": a switch`, "domain list --deleted true")
}
