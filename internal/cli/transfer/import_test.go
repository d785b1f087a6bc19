package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// A scriptedAPI creates every entry, once before, if set, has returned nil.
type scriptedAPI struct {
	shinglev1.TransferServiceClient
	before func(context.Context, *shinglev1.ImportEntriesRequest) error
}

func (a scriptedAPI) ImportEntries(ctx context.Context, req *shinglev1.ImportEntriesRequest, _ ...grpc.CallOption) (*shinglev1.ImportEntriesResponse, error) {
	if a.before != nil {
		if err := a.before(ctx, req); err != nil {
			return nil, err
		}
	}
	created := []*shinglev1.EntryResult{{Outcome: shinglev1.EntryResult_CREATED}}
	return &shinglev1.ImportEntriesResponse{Results: slices.Repeat(created, len(req.GetEntries()))}, nil
}

type problems []Problem

func (p *problems) Problem(problem Problem) { *p = append(*p, problem) }
func (*problems) Progress(int, int64)       {}

// repeated returns n lines of format, which has a %d.
func repeated(format string, n int) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, format+"\n", i)
	}
	return b.String()
}

func TestBatchesFlyTogetherUnlessOneReliesOnAnother(t *testing.T) {
	for _, tt := range []struct {
		name, first, later string
		want               int
	}{
		{"unrelated", "domain,a.test,acme,web,", "domain,b.test,acme,web,", inFlight},
		{"its site", "site,,acme,blog,", "domain,b.test,acme,blog,", 1},
		{"its tenant", "tenant,,beta,,", "site,,beta,web,", 1},
		{"its wildcard", "domain,*.a.test,acme,web,", "domain,b.a.test,acme,web,", 1},
		{"its target", "domain,a.test,acme,web,", "domain,b.test,acme,,a.test", 1},
		{"a rival claim", "domain,a.test,acme,web,", "domain,a.test,beta,web,", 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			file := strings.NewReader("kind,domain,tenant,site,redirect\n" + tt.first + "\n" + repeated("domain,x%d.test,acme,web,", batchRows) +
				tt.later + "\n" + repeated("domain,y%d.test,acme,web,", 14*batchRows))
			calls, release := make(chan struct{}, 100), make(chan struct{})
			api := scriptedAPI{before: func(context.Context, *shinglev1.ImportEntriesRequest) error {
				calls <- struct{}{}
				<-release
				return nil
			}}
			go func() {
				if r, err := Import(t.Context(), api, File(file), Options{}, new(problems)); err != nil || r.Rows != 15*batchRows+2 || r.Failed != 0 {
					t.Errorf("%s: %d rows, of which %d failed, and %v", tt.name, r.Rows, r.Failed, err)
				}
			}()
			synctest.Wait()
			if len(calls) != tt.want || file.Len() == 0 {
				t.Errorf("%s: %d calls at once, with %d bytes unread; want %d, and some", tt.name, len(calls), file.Len(), tt.want)
			}
			close(release)
			synctest.Wait()
		})
	}
}

func TestRowsBeforeAFailedReadAreImported(t *testing.T) {
	failure := errors.New("disk gone")
	file := io.MultiReader(strings.NewReader(repeated("n%d.test", 700)), iotest.ErrReader(failure))
	r, err := Import(t.Context(), scriptedAPI{}, File(file), Options{Site: "acme/web"}, new(problems))
	if _, ok := errors.AsType[*ReadError](err); !ok || !errors.Is(err, failure) || r.Domains.Created != 700 {
		t.Errorf("created %d, with %v", r.Domains.Created, err)
	}
}

// shares notes how far through its file an import is.
type shares struct {
	problems
	bytes []int64
}

func (s *shares) Progress(_ int, bytes int64) { s.bytes = append(s.bytes, bytes) }

func TestProgressFollowsTheRowsAndNotTheBuffer(t *testing.T) {
	const line = int64(len("n0000.test\n"))
	text := repeated("n%04d.test", 2*batchRows+1)
	for file, width := range map[string]int64{text: line, inUTF16(text)[2:]: 2 * line} {
		var got shares
		_, err := Import(t.Context(), scriptedAPI{}, File(strings.NewReader(file)), Options{Site: "acme/web"}, &got)
		if want := []int64{batchRows * width, 2 * batchRows * width, int64(len(file))}; err != nil || !slices.Equal(got.bytes, want) {
			t.Errorf("got %v and %v, want %v", got.bytes, err, want)
		}
	}
}

func TestAFailedCallEndsTheOthers(t *testing.T) {
	failure := errors.New("the store is full")
	api := scriptedAPI{before: func(ctx context.Context, req *shinglev1.ImportEntriesRequest) error {
		switch _, first := split(nameOf(req.GetEntries()[0])); first {
		case "n0.test":
			return nil
		case fmt.Sprintf("n%d.test", batchRows):
			return failure
		}
		<-ctx.Done()
		return ctx.Err()
	}}
	r, err := Import(t.Context(), api, File(strings.NewReader(repeated("n%d.test", 10*batchRows))), Options{Site: "acme/web"}, new(problems))
	if !errors.Is(err, failure) || r.Rows != batchRows {
		t.Errorf("%d rows are done, with %v", r.Rows, err)
	}
}

func TestARowThatContradictsAnEarlierOneFails(t *testing.T) {
	const file = "domain,tenant,site,metadata.a\na.test,acme,web,1\nhttps://A.test/,acme,acme/web,1\na.test,acme,blog,1\na.test,beta,web,1\na.test,acme,web,2\n"
	var got problems
	if _, err := Import(t.Context(), scriptedAPI{}, File(strings.NewReader(file)), Options{Verified: true}, &got); err != nil || len(got) != 3 {
		t.Fatal(got, err)
	}
	for i, p := range got {
		if p.Line != 4+i || !p.Failed || !strings.HasPrefix(p.Message, "line 2 has it too") {
			t.Errorf("%+v", p)
		}
	}
}

func TestAClaimAndAVouchedRowOfOneTenantContradictEachOther(t *testing.T) {
	const claim, vouched, rival = "a.test,acme,web,no\n", "a.test,acme,blog,yes\n", "a.test,beta,web,no\n"
	for rows, want := range map[string]int{claim + vouched: 1, vouched + claim: 1, rival + vouched: 0, vouched + rival: 0, claim + rival: 0} {
		r, err := Import(t.Context(), scriptedAPI{}, File(strings.NewReader("domain,tenant,site,verified\n"+rows)), Options{}, new(problems))
		if err != nil || r.Failed != want {
			t.Errorf("%q: %d rows failed, want %d; %v", rows, r.Failed, want, err)
		}
	}
}

func TestRequestsStayWithinWhatTheAPITakes(t *testing.T) {
	url := "https://a.test/" + strings.Repeat("a", 100<<10)
	file := "kind,domain,tenant,site,origin\n" + repeated("site,,acme,s%d,"+url, 60) +
		"site,,acme,huge," + strings.Repeat(url, 31) + "\n" + repeated("domain,n%[1]d.test,acme,s%[1]d,", 60)
	for _, dryRun := range []bool{false, true} {
		api := scriptedAPI{before: func(_ context.Context, req *shinglev1.ImportEntriesRequest) error {
			if size := proto.Size(req); size > 4<<20 {
				return fmt.Errorf("a request of %d bytes", size)
			}
			return nil
		}}
		r, err := Import(t.Context(), api, File(strings.NewReader(file)), Options{DryRun: dryRun}, new(problems))
		if err != nil || r.Sites.Created != 60 || r.Domains.Created != 60 || r.Failed != 1 {
			t.Errorf("dry run %v: %+v, %+v, %d failed, %v", dryRun, r.Sites, r.Domains, r.Failed, err)
		}
	}
}

func TestWriteFileReplacesAllOrNothing(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "export.csv")
	if err := os.WriteFile(path, []byte("old"), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, tt := range []struct {
		failure error
		want    string
	}{{errors.New("cut short"), "old"}, {nil, "new"}} {
		err := WriteFile(path, true, func(w io.Writer) error {
			if info, _ := w.(*os.File).Stat(); info.Mode() != SecretMode {
				t.Errorf("keys are written with mode %v", info.Mode())
			}
			fmt.Fprint(w, "new")
			return tt.failure
		})
		got, _ := os.ReadFile(path)
		if files, _ := os.ReadDir(dir); !errors.Is(err, tt.failure) || string(got) != tt.want || len(files) != 1 {
			t.Errorf("got %q among %d files, and %v; want %q", got, len(files), err, tt.want)
		}
	}
}

// BenchmarkImport times the command's own share of an import.
func BenchmarkImport(b *testing.B) {
	const rows = 20_000
	for name, file := range map[string]string{
		"csv":   "domain,tenant,site\n" + repeated("shop.customer%d.example,acme,web", rows),
		"jsonl": repeated(`{"domain":"shop.customer%d.example","tenant":"acme","site":"web"}`, rows),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if r, err := Import(b.Context(), scriptedAPI{}, File(strings.NewReader(file)), Options{Verified: true}, new(problems)); r.Domains.Created != rows {
					b.Fatal(r.Domains, err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rows), "ns/row")
		})
	}
}
