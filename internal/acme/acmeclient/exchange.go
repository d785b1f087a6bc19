package acmeclient

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/mholt/acmez/v3/acme"
)

const (
	requestTimeout = 30 * time.Second
	maxReplyBytes  = 1 << 20
)

// An Error is a request that the CA refused, or did not answer. Its Detail is safe to
// show. Its text is for the operator's log alone.
type Error struct {
	// Status is the HTTP status, or 0 if there was no answer that could be used.
	Status int
	// Type is the ACME problem's, such as [acme.ProblemTypeRateLimited], if there was one.
	Type   string
	Detail string
	// RetryAfter is zero if the CA did not say.
	RetryAfter time.Time
	// Uncertain is set if the CA may have done what was asked.
	Uncertain bool

	whole string // the CA's words, with their links
}

func (e *Error) Error() string { return cmp.Or(e.whole, e.Detail) }

// Final reports whether the CA would say the same to the same request later.
func (e *Error) Final() bool {
	return e.Status/100 == 4 && e.Status != http.StatusTooManyRequests && e.Status != http.StatusRequestTimeout && e.Type != acme.ProblemTypeRateLimited
}

// Repeated reports whether the CA may be saying that it is already doing what was asked.
// Boulder answers 409 to a challenge that is being validated.
func (e *Error) Repeated() bool {
	return e.Status == http.StatusConflict || e.Type == acme.ProblemTypeOrderNotReady
}

// Refusal returns the error for a problem that has ended an order, whatever its own status.
// It may be nil.
func Refusal(p *acme.Problem) *Error {
	if p == nil {
		return &Error{Status: http.StatusBadRequest, Detail: "no reason was given"}
	}
	details := []string{p.Detail}
	for _, sub := range p.Subproblems {
		details = append(details, sub.Detail)
	}
	detail := strings.Join(details, "; ")
	if kind := strings.TrimPrefix(p.Type, acme.ProblemTypeNamespace); kind != "" {
		detail += " (" + kind + ")"
	}
	whole := clip(detail, 4096)
	return &Error{Status: http.StatusBadRequest, Type: p.Type, Detail: plain(whole), whole: whole}
}

// queried matches a URL with a query, which may be all that it takes to act on the account.
var queried = regexp.MustCompile(`\S*/\S*\?\S+`)

// plain makes one short line of the CA's words, which may quote whatever a name's server said.
func plain(text string) string { return clip(queried.ReplaceAllString(text, "(a link)"), 512) }

func clip(text string, most int) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text[:min(len(text), most)])
}

// A reply is the CA's answer to a request.
type reply struct {
	header     http.Header
	body       []byte
	retryAfter time.Time
}

// An exchange holds the library to one request. Left alone it sends a request again after
// a server's error or a lost reply, which could order twice, polls without bound, and
// drops Retry-After. So the transport keeps the first answer, and cancels what follows.
// The directory, nonces, and a request with a bad nonce, which has no effect, pass through.
type exchange struct {
	sendBy time.Time // or zero
	get    bool      // the request is a GET
	cancel context.CancelFunc

	over  bool
	reply reply
	err   *Error
}

type exchangeKey struct{}

// once returns the answer to the first request that call makes, decoded into result
// unless that is nil. The error is an [*Error], or else that of ctx.
func once[T any](ctx context.Context, x exchange, result *T, call func(context.Context) error) (reply, error) {
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	x.cancel = cancel
	err := call(context.WithValue(limited, exchangeKey{}, &x))
	switch {
	case ctx.Err() != nil:
		return reply{}, ctx.Err()
	case x.err != nil:
		return reply{}, x.err
	case !x.over && err != nil:
		return reply{}, &Error{Detail: plain(err.Error())}
	case result != nil && json.Unmarshal(x.reply.body, result) != nil:
		return reply{}, &Error{Detail: "its answer is not ACME", Uncertain: true}
	}
	return x.reply, nil
}

type transport struct{ http.RoundTripper }

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	x := req.Context().Value(exchangeKey{}).(*exchange)
	if x.over {
		return nil, context.Canceled
	}
	post := req.Method == http.MethodPost
	var connected atomic.Bool
	resp, body, err := t.send(x, req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})))
	switch {
	case err != nil:
		x.err = &Error{Detail: plain(err.Error()), Uncertain: post && connected.Load()}
	case resp.StatusCode/100 != 2:
		var problem acme.Problem
		if json.Unmarshal(body, &problem) != nil || problem.Type == "" {
			problem = acme.Problem{Detail: fmt.Sprintf("HTTP status %d", resp.StatusCode)}
		}
		if post && problem.Type == acme.ProblemTypeBadNonce {
			return resp, nil
		}
		x.err = Refusal(&problem)
		x.err.Status, x.err.RetryAfter = resp.StatusCode, retryAfter(resp.Header)
		x.err.Uncertain = post && resp.StatusCode/100 == 5 && resp.StatusCode != http.StatusServiceUnavailable
	case !post && !x.get:
		return resp, nil
	default:
		x.reply = reply{resp.Header, body, retryAfter(resp.Header)}
	}
	x.over = true
	x.cancel()
	return resp, err
}

// send returns a response whose body has been read, and can be read again.
func (t transport) send(x *exchange, req *http.Request) (*http.Response, []byte, error) {
	if !x.sendBy.IsZero() && time.Now().After(x.sendBy) {
		return nil, nil, errors.New("the request could not be sent in time")
	}
	resp, err := t.RoundTripper.RoundTrip(req)
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, resp.Body, maxReplyBytes))
	if err != nil {
		return nil, nil, err
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, body, nil
}

// retryAfter reads the header, which has seconds or a date. It is zero for anything else.
func retryAfter(h http.Header) time.Time {
	text := h.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return time.Now().Add(time.Duration(seconds) * time.Second)
	}
	date, _ := http.ParseTime(text)
	return date
}
