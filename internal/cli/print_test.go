package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// paged returns tenants that come in the given pages, and where they are printed.
// A nil page fails.
func paged(output string, pages ...[]*shinglev1.Tenant) (resource[*shinglev1.Tenant], *strings.Builder) {
	stdout := new(strings.Builder)
	r := tenants(&client{output: output, env: Env{Stdout: stdout}})
	r.list = func(_ context.Context, q query) (_ []*shinglev1.Tenant, _ listReply, err error) {
		reply := new(shinglev1.ListTenantsResponse)
		i, _ := strconv.Atoi(q.pageToken) // 0 for the first page
		if i+1 < len(pages) {
			reply.NextPageToken = strconv.Itoa(i + 1)
		}
		if pages[i] == nil {
			err = errors.New("no such page")
		}
		return pages[i], reply, err
	}
	return r, stdout
}

func page(ids ...string) []*shinglev1.Tenant {
	page := []*shinglev1.Tenant{}
	for _, id := range ids {
		page = append(page, &shinglev1.Tenant{Name: "tenants/" + id})
	}
	return page
}

func TestListFollowsPages(t *testing.T) {
	for limit, want := range map[int]int{0: 3, 1: 1, 2: 2, 9: 3} {
		r, stdout := paged(formatJSON, page("a"), page(), page("b", "c"))
		if err := r.printList(r.all(t.Context(), query{}, limit)); err != nil {
			t.Fatal(err)
		}
		equal(t, len(decode(t, stdout.String(), new(shinglev1.ListTenantsResponse)).GetTenants()), want)
	}
}

func TestListPrintsAsItGoes(t *testing.T) {
	ids := make([]string, tableBatch)
	for i := range ids {
		ids[i] = fmt.Sprint("t", i)
	}
	for _, output := range []string{formatTable, formatJSON} {
		r, stdout := paged(output, page(ids...), nil)
		if err := r.printList(r.all(t.Context(), query{}, 0)); err == nil {
			t.Errorf("%s: the failed page went unreported", output)
		}
		contains(t, stdout.String(), "t900")
		if strings.HasSuffix(stdout.String(), "]\n}\n") {
			t.Error("half a list looks whole")
		}
	}
}

func TestJSON(t *testing.T) {
	r, stdout := paged(formatJSON, []*shinglev1.Tenant{{Name: "tenants/a", DisplayName: "é<\x1b\u009b\u202e\U000e0001"}})
	if err := r.printList(r.all(t.Context(), query{}, 0)); err != nil {
		t.Fatal(err)
	}
	equal(t, stdout.String(), `{
  "tenants": [
    {
      "name": "tenants/a",
      "uid": "",
      "etag": "",
      "change_token": "",
      "display_name": "é<\u001b\u009b\u202e\udb40\udc01",
      "metadata": {},
      "site_count": 0,
      "domain_count": 0,
      "suspended": false,
      "suspended_status": 0,
      "route_count": 0,
      "origin_count": 0,
      "rule_bytes": 0,
      "dns_label": "",
      "delegation_uid": ""
    }
  ]
}
`)
}

func TestTableWithstandsAnyText(t *testing.T) {
	var out strings.Builder
	table := newTable(&out)
	table.add("日本語", "wide")
	table.add("e\u0301", "combined")
	table.add("a\tb\n", "\x1b[2J\u202e")
	if err := table.flush(); err != nil {
		t.Fatal(err)
	}
	equal(t, out.String(), "日本語  wide\ne\u0301       combined\n"+`a\tb\n  \x1b[2J\u202e`+"\n")
}
