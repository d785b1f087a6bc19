package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

const (
	// attemptTimeout is the least that the specification advises.
	attemptTimeout = 15 * time.Second
	// maxResponse is how much of a response is read, to keep its connection.
	maxResponse = 64 << 10
	maxError    = 200
)

// A verdict is what an attempt says about its message, and about the receiver.
type verdict int

const (
	accepted verdict = iota
	refused          // the receiver works, and has not taken this message
	down             // no message would have got through
	gone             // the receiver wants no more
	unsent           // the message could not be put together
	expired          // nor can it ever be, as its event has been trimmed
)

// A Request is a message that is ready to be sent.
type Request struct {
	ID, URL string
	Body    *shinglev1.WebhookMessage
	// Keys each give a signature.
	Keys [][]byte
}

// A Result is how an attempt went.
type Result struct {
	Attempt    *shinglev1.WebhookAttempt
	verdict    verdict
	retryAfter time.Duration
}

// A Sender makes attempts. It is safe for concurrent use.
type Sender struct{ transport *http.Transport }

// NewSender returns one that connects only to addresses that an origin may have.
func NewSender(origins *origin.Resolver) *Sender {
	return &Sender{&http.Transport{
		DialContext:            origins.Dial,
		ForceAttemptHTTP2:      true,
		DisableCompression:     true,
		MaxIdleConns:           1024,
		MaxIdleConnsPerHost:    128,
		IdleConnTimeout:        30 * time.Second,
		TLSHandshakeTimeout:    attemptTimeout,
		MaxResponseHeaderBytes: maxResponse,
	}}
}

// Close closes the connections that are not in use.
func (s *Sender) Close() { s.transport.CloseIdleConnections() }

// Send makes one attempt. It follows no redirect: the specification takes one for a failure.
func (s *Sender) Send(ctx context.Context, r Request) Result {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	start := time.Now()
	result := Result{Attempt: &shinglev1.WebhookAttempt{
		MessageId: r.ID, Type: r.Body.GetType(), Resource: r.Body.GetData().GetEvent().GetResources()[0], AttemptTime: timestamppb.New(start),
	}}
	defer func() { result.Attempt.Duration = durationpb.New(time.Since(start)) }()
	req, err := r.signed(ctx, start)
	if err != nil {
		result.verdict, result.Attempt.Error = unsent, textutil.Clip(err.Error(), maxError)
		return result
	}
	resp, err := s.transport.RoundTrip(req)
	if err != nil {
		result.verdict, result.Attempt.Error = down, explain(err)
		return result
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, maxResponse)
	result.Attempt.StatusCode = int32(resp.StatusCode)
	result.verdict, result.Attempt.Error = judge(resp.StatusCode)
	result.retryAfter = retryAfter(resp.Header.Get("Retry-After"))
	return result
}

func (r Request) signed(ctx context.Context, now time.Time) (*http.Request, error) {
	body, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(r.Body)
	if err != nil {
		return nil, err
	}
	signatures := make([]string, len(r.Keys))
	for i, key := range r.Keys {
		signer, err := standardwebhooks.NewWebhookRaw(key)
		if err == nil {
			signatures[i], err = signer.Sign(r.ID, now, body)
		}
		if err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, r.URL, bytes.NewReader(body))
	if malformed, ok := errors.AsType[*url.Error](err); ok { // which quotes the URL, to viewers too
		return nil, fmt.Errorf("the URL is malformed: %w", malformed.Err)
	} else if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "shingle-webhook")
	req.Header.Set(standardwebhooks.HeaderWebhookID, r.ID)
	req.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	req.Header.Set(standardwebhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	// With this empty entry, net/http repeats a POST whose idle connection the receiver has just closed.
	req.Header["Idempotency-Key"] = nil
	return req, nil
}

func judge(status int) (_ verdict, why string) {
	why = strings.TrimSpace(fmt.Sprintf("the receiver answered %d %s", status, http.StatusText(status)))
	switch status {
	case http.StatusGone:
		return gone, why
	case http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return down, why
	}
	switch status / 100 {
	case 2:
		return accepted, ""
	case 3:
		return refused, why + ", and redirects are not followed; give the final URL"
	}
	return refused, why
}

func retryAfter(header string) time.Duration {
	if at, err := http.ParseTime(header); err == nil {
		return time.Until(at)
	}
	seconds, _ := strconv.ParseUint(header, 10, 31)
	return time.Duration(seconds) * time.Second
}

// explain words a failure for the webhook's owner. Go's own words name this machine's addresses,
// and can quote whatever a server that speaks no HTTP has said.
func explain(err error) string {
	var (
		invalid *tls.CertificateVerificationError
		notTLS  tls.RecordHeaderError
		network net.Error
	)
	switch {
	case errors.Is(err, origin.ErrNoAddress):
		return origin.ErrNoAddress.Error()
	case errors.Is(err, syscall.ECONNREFUSED):
		return "the connection was refused"
	case errors.As(err, &invalid):
		return textutil.Clip("the receiver's certificate is not valid: "+invalid.Err.Error(), maxError)
	case errors.As(err, &notTLS):
		return "the receiver does not speak TLS"
	case errors.As(err, &network) && network.Timeout():
		return "there was no answer in time"
	}
	return "the connection failed before there was a response"
}
