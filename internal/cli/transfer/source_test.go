package transfer

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"google.golang.org/protobuf/proto"
)

// outline tells what a file comes to, a line for each row, remark or error.
func outline(file string, o Options) string {
	var lines []string
	for rec, err := range File(strings.NewReader(file)).records {
		switch r := o.decode(rec); {
		case err != nil:
			lines = append(lines, "stop: "+err.Error())
		case r.err != nil:
			lines = append(lines, fmt.Sprintf("%d: %v", r.line, r.err))
		case r.entry == nil:
			lines = append(lines, fmt.Sprintf("%d: note: %s", r.line, r.warnings[0]))
		default:
			tenant, _ := split(nameOf(r.entry))
			owner, site := split(r.entry.GetDomain().GetSite())
			lines = append(lines, fmt.Sprintf("%s %s %s/%s", r.label, tenant, owner, site))
		}
	}
	return strings.Join(lines, "\n")
}

func inUTF16(text string) string {
	b := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(text)) {
		b = append(b, byte(unit), byte(unit>>8))
	}
	return string(b)
}

const plain = "domain,tenant,site\nshop.example.com,acme,web\nbücher.example,acme,web\n"

var spellings = map[string]string{
	"plain":           plain,
	"BOM and CRLF":    "\ufeff\"domain\"" + strings.ReplaceAll(plain[6:], "\n", "\r\n"),
	"Unicode text":    inUTF16(strings.NewReplacer(",", "\t", "\n", "\r\n").Replace(plain)),
	"semicolons":      strings.ReplaceAll(plain, ",", ";"),
	"sep line":        "sep=:\n" + strings.ReplaceAll(plain, ",", ":"),
	"title and blank": "Domains,,\nAs of 1 March,,\n,,\n" + strings.ReplaceAll(plain, "\n", "\n,,\n\n"),
	"spaces":          strings.ReplaceAll(plain, ",", " ,\u00a0"),
	"other headings":  "Site ID,TENANT,Host Name,\nacme/web,tenants/acme,shop.example.com,\ntenants/acme/sites/web,,bücher.example",
	"pasted":          "domain,site\nhttps://Shop.Example.com/,acme/web\nHTTP://BÜCHER.example.:80,acme/web\n",
	"joined":          "domain\nshop.example.com\n\ufeffDomain\nbücher.example\n",
	"comments":        "# from old.example.com\n# domain,tenant\nshop.example.com,acme\n#gone.example.com,acme\nbücher.example,acme\n",
	"an index":        ",domain\n0,shop.example.com\n1,bücher.example\n",
	"list":            "# ours\nshop.example.com\n\n  bücher.example",
	"JSON Lines":      "```json\n{\"domain\":\"shop.example.com\",\"redirect\":null}\r\n\n{\"Hostname\": \" bücher.example\", \"site\": \"acme/web\"}\n```",
}

func TestEverySpellingOfAFileGivesTheSameRows(t *testing.T) {
	const want = "shop.example.com acme acme/web\nxn--bcher-kva.example acme acme/web"
	for name, file := range spellings {
		if got := outline(file, Options{Site: "acme/web"}); got != want {
			t.Errorf("%s:\n%s", name, got)
		}
	}
}

// Each line of want starts a line of the outline.
var oddities = []struct{ file, want string }{
	{" \n\n", "stop: it is empty"},
	{"PK\x03\x04", "stop: it is a workbook"},
	{"[\n{}]", "stop: it is JSON, but not JSON Lines"},
	{"a.test,acme,web", "stop: line 1 has a hostname among other cells"},
	{"customer,plan\nacme,pro", "stop: its first 100 lines have no hostname"},
	{"a.test,acme\ndomain,tenant\nb.test,acme", "stop: line 1 has a hostname, but is above the headings on line 2"},
	{"domain,tennant\na.test,acme", `stop: line 1: the column "tennant" is unknown, and so like "tenant"`},
	{"host,url\na.test,b.test", `stop: line 1: the columns "host" and "url" both give the domain`},
	{"domain,metadata.a/b", `stop: line 1: the column "metadata.a/b": a key of metadata`},
	{"domain,metadata.customerId\na.test,7", "1: note: the column \"metadata.customerId\" gives the key customerid; to keep its capitals, call it metadata[customerId]\na.test"},
	{`{"result":[],"success":true,"result_info":{}}`, "stop: it is JSON, but not JSON Lines, which has one object on each line; give --cloudflare"},
	{"name,domain,state\nAcme,a.test,NY", "1: note: ignoring \"name\", \"state\"\na.test acme acme/web"},
	{"domain\nb\xfccher.example\nm\xfcller.example", "2: note: it is not UTF-8\nxn--bcher-kva.example\nxn--mller-kva.example"},
	{"domain,tenant,\na.test,acme,web\nb.test,\"acme\nc.test", "2: it has 3 cells, and the file has headings for 2\n3: a quote opens\nc.test"},
	{"url\nhttps://a.test/shop\na.test:8443\nshop", "2: domain: hostname \"https://a.test/shop\" looks like a URL\n3: domain: hostname \"a.test:8443\" has a port\n4: domain: it is not a hostname"},
	{"domain,tenant,verified\n,acme,\na.test,Acme,\nb.test,,maybe", "2: domain: it is missing\n3: tenant: an id has\n4: verified: \"maybe\" is no word"},
	{"tenant,domain\n#12,a.test\n'007,b.test", "2: tenant: an id has\nb.test 007 acme/web"},
	{"domain,origin,key,metadata\na.test,https://b.test\na.test,,a.key\na.test,,,plan=pro", "2: origin: a domain has none\n3: cert: it is missing\n4: metadata: give a JSON object"},
	{"domain,cert\na.test,certs/absent.pem", "2: cert: certs/absent.pem: no such file"},
	{"kind,tenant,site\nsite,acme,other/web\nsite,acme,\nthing,,", "2: site: it names another tenant\n3: site: it is missing\n4: kind: give"},
	{"{\"domain\":\"a.test\"} x\n[1]\n{\"domain\":\"a.test\",\"domain\":\"b.test\"}\n{\"domain\":\"c.test\",\"x\":1}", "1: it is not one JSON object\n2: it is not a JSON object\n3: the columns\n4: note: ignoring \"x\"\nc.test"},
}

func TestWhatIsOddOrAmbiguousIsExplained(t *testing.T) {
	for _, tt := range oddities {
		text := outline(tt.file, Options{Site: "acme/web", Dir: "."})
		got, want := strings.Split(text, "\n"), strings.Split(tt.want, "\n")
		for i := range want {
			if len(got) != len(want) || !strings.HasPrefix(got[i], want[i]) {
				t.Errorf("%q:\n%s\nwant:\n%s", tt.file, text, tt.want)
				break
			}
		}
	}
}

// FuzzFile checks that rows come in order, and that whatever is accepted can be sent, and is
// read the same once it has been exported.
func FuzzFile(f *testing.F) {
	for _, file := range spellings {
		f.Add(file)
	}
	for _, tt := range oddities {
		f.Add(tt.file)
	}
	f.Add(`{"kind":"site","site":"a/b","config":{"origins":{"x":{"url":"https://a.test"}}},"allow_origins":["10.0.0.0/8"]}`)
	f.Add("kind,tenant,display_name,quota,metadata.a\ntenant,1,' =x ',\"{\"\"sites\"\":1}\",b")
	f.Add(`{"domain":"a.test","redirect":"b.test","redirect_status":301,"redirect_hsts":{},"verified":true}`)
	f.Fuzz(func(t *testing.T, file string) {
		o, line := Options{Site: "acme/web"}, 0
		for rec, err := range File(strings.NewReader(file)).records {
			if err != nil || rec.remark != "" {
				continue
			}
			if rec.line <= line {
				t.Fatalf("line %d came after line %d", rec.line, line)
			}
			line, rec.cells[colCert], rec.cells[colKey] = rec.line, "", "" // which would be paths to open
			r := o.decode(rec)
			if r.err != nil {
				continue
			}
			if _, err := proto.Marshal(r.entry); err != nil {
				t.Fatal(err)
			}
			exported, err := encode(r.entry)
			if err != nil {
				t.Fatal(err)
			}
			text := string(appendJSON(nil, exported[:]))
			for rec, err := range File(strings.NewReader(text)).records {
				again := o.decode(rec)
				if err != nil || again.err != nil {
					t.Fatalf("%s: %v, %v", text, err, again.err)
				}
				if got, _ := encode(again.entry); got != exported {
					t.Fatalf("%q became %q", exported, got)
				}
			}
		}
	})
}
