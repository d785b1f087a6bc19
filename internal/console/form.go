package console

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/proto"
)

const (
	// smallForm is the size of a form that anybody may send at any time.
	smallForm = 256 << 10
	// maxForm holds the largest list of redirects in UTF-16, or some 100,000 domains to import.
	maxForm = 17 << 20
	// largeAtOnce is how many larger forms one tenant, or one token of the platform's, may be sending.
	largeAtOnce = 2
)

// uploads counts the large forms that are being read or acted on. The zero value has none.
type uploads struct {
	mu sync.Mutex
	by map[string]int
}

func (u *uploads) add(sender string, n int) (total int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.by == nil {
		u.by = make(map[string]int)
	}
	if total = u.by[sender] + n; total == 0 {
		delete(u.by, sender)
	} else {
		u.by[sender] = total
	}
	return total
}

// submit runs the action that a form asks for. If that fails, it shows the page again, with what was typed.
func submit(show handler, do actions) handler {
	return func(v *visit) error {
		if v.r.ContentLength < 0 || v.r.ContentLength > smallForm {
			sender := cmp.Or(v.User.GetTenant(), v.User.GetName())
			defer v.uploads.add(sender, -1)
			if v.uploads.add(sender, +1) > largeAtOnce {
				return &failure{status: http.StatusTooManyRequests, Message: "you are sending other large forms; reload this page once those are done"}
			}
		}
		if err := v.readForm(maxForm); err != nil {
			return err
		}
		act := do[v.r.PostFormValue("do")]
		if act == nil {
			return notFound(v)
		}
		err := act(v)
		if err == nil {
			return nil
		}
		if v.Form.Failure = failureOf(err); v.Form.Failure.status == http.StatusInternalServerError {
			v.Log.Error("a form of the console failed", "path", v.r.URL.Path, "error", err)
		}
		v.status = v.Form.Failure.status
		return show(v)
	}
}

func (v *visit) readForm(limit int64) error {
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, limit)
	if err := cmp.Or(v.r.ParseForm(), v.r.ParseMultipartForm(limit)); err != nil && !errors.Is(err, http.ErrNotMultipart) {
		return &failure{status: http.StatusBadRequest, Message: "the form could not be read, or is larger than " + humanize.IBytes(uint64(limit))}
	}
	v.Form.typed = v.r.PostForm
	return nil
}

// A form is what was sent to a page. The zero form is that of a page that is only being looked at.
type form struct {
	typed   url.Values
	Failure *failure
}

// Typed returns all the fields.
func (f form) Typed() url.Values { return f.typed }

// Get returns a field without the space around it.
func (f form) Get(name string) string { return strings.TrimSpace(f.typed.Get(name)) }

// text returns a text area as it was typed. Browsers send each line break as two characters.
func (f form) text(name string) string { return strings.ReplaceAll(f.typed.Get(name), "\r\n", "\n") }

// list returns the entries of a field, which may be separated by line breaks, commas or semicolons.
func (f form) list(name string) (entries []string) {
	for entry := range strings.FieldsFuncSeq(f.typed.Get(name), func(r rune) bool { return strings.ContainsRune("\r\n,;", r) }) {
		if entry = strings.TrimSpace(entry); entry != "" {
			entries = append(entries, entry)
		}
	}
	return entries
}

func (f form) checked(name string) bool { return f.typed.Has(name) && f.typed.Get(name) != "" }

// Conflicted reports whether the form has failed as somebody else was quicker.
func (f form) Conflicted() bool { return f.Failure == errConflict }

// file returns the content and the name of an upload.
func (v *visit) file(field string) (content []byte, name string, err error) {
	file, header, err := v.r.FormFile(field)
	if err != nil {
		return nil, "", refuse(field, "choose a file")
	}
	defer file.Close()
	content, err = io.ReadAll(file)
	return content, header.Filename, err
}

// digest stands in a form for what its page showed. A resource's etag would also change with its
// certificate or its other rules, and so report conflicts where there are none.
func digest(m proto.Message) string {
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(m) // it has come from the API
	return digestOf(encoded)
}

func digestOf(content []byte) string { return fmt.Sprintf("%.12x", sha256.Sum256(content)) }

// Base returns what a form is to say that it has seen. Once a conflict has been shown, that is the present.
func (f form) Base(present string) string {
	if f.typed.Has("base") && !f.Conflicted() {
		return f.Get("base")
	}
	return present
}

// A field is an input with all that is shown around it.
type field struct {
	Kind, Name, Label, Value string
	Hint, Example            string
	Faults                   []fault
	Options                  []option
	Required                 bool
}

// Rows returns the height of an editor: that of its text, within reason.
func (f field) Rows() int { return min(max(strings.Count(f.Value, "\n")+3, 8), 32) }

type option struct{ Value, Label string }

// Field returns an input of a kind that the template "field" knows. What was typed takes the place of stored.
func (f form) Field(kind, name, label, stored string) field {
	in := field{Kind: kind, Name: name, Label: label, Value: stored}
	if typed, sent := f.typed[name]; sent { // a box is sent with an empty twin after it, so that it is there when it is not ticked
		in.Value = typed[0]
	}
	if f.Failure != nil {
		for _, each := range f.Failure.Faults {
			if each.of(name) {
				in.Faults = append(in.Faults, each)
			}
		}
	}
	return in
}

// A confirmation says what an action will do, before it is done.
type confirmation struct {
	Verb    string
	Effects []string
}

// confirmed reports whether the person has agreed to a form. If not, it has asked them, and returns how that went.
func (v *visit) confirmed(question, verb string, effects ...string) (bool, error) {
	if v.Form.checked("confirmed") {
		return true, nil
	}
	v.Title = question
	return false, v.render("confirm", confirmation{verb, effects})
}

// A handout is a secret or a link that is shown once.
type handout struct{ Label, Value, Advice, Back string }

func (v *visit) handOut(title string, h handout) error {
	v.Title = title
	return v.render("handout", h)
}
