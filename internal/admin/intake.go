package admin

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/shape"
)

// gRPC and the gateway both decode a request before any interceptor sees it. So each request
// is taken in here first: its token is checked, and only then is its body read and measured.
// One that is refused goes on with an empty body, for the interceptor to report the refusal
// on its ticket like any other error.

// frameHeader is the length of what precedes a gRPC message: whether it is compressed, and its size.
const frameHeader = 5

var bulkPaths = []string{shinglev1.TransferService_ImportEntries_FullMethodName, "/v1/entries:import"}

var errTooLarge = tooLarge.errorf("the request is over the limit of %d MiB", shape.MaxBytes>>20)

// A bodyReader returns the body of a request in the form that its decoder is to get.
type bodyReader func(r *http.Request, maxValues int) ([]byte, shape.Size, error)

// takeIn returns the body of r, or nil once it has put a refusal on r's ticket.
func (s *server) takeIn(r *http.Request, read bodyReader) []byte {
	t := ticketOf(r.Context())
	if t.refusal != nil {
		return nil
	}
	body, err := s.readFor(t, r, read)
	if err != nil {
		t.refusal = explain(err)
		return nil
	}
	return body
}

func (s *server) readFor(t *ticket, r *http.Request, read bodyReader) ([]byte, error) {
	secret, err := bearerIn(r.Header.Values("Authorization"))
	if err != nil {
		return nil, err
	}
	// An operator may look at the cluster while etcd is down, and a write over its rate is
	// refused without etcd. So those two, whose tokens were lately good, wait for the method.
	if s.operators.recall(secret, time.Now()) == nil && t.refuseWrite() == nil {
		if err := s.signIn(r.Context(), t, "", secret); err != nil {
			return nil, err
		}
	}
	maxValues := shape.MaxValues
	if slices.Contains(bulkPaths, r.URL.Path) {
		maxValues = shape.MaxBulkValues
	}
	body, size, err := read(r, maxValues)
	t.chargeBytes(size.Weight())
	if err == nil && size.Weight() > smallRequest {
		err = t.awaitRoom(r.Context())
	}
	return body, err
}

// signIn notes on t who has secret, and moves t under that caller's limits.
func (s *server) signIn(ctx context.Context, t *ticket, method, secret string) (err error) {
	if t.caller, t.reading, err = s.identify(ctx, method, secret); err != nil {
		if ctx.Err() == nil { // to give up early is no excuse
			t.reject(explain(err).code == codes.Unauthenticated)
		}
		return err
	}
	t.signedIn = time.Now()
	return t.accept(partyOf(t.caller))
}

// takeInRPC takes in gRPC calls. None of the API's methods has more than one request.
func (s *server) takeInRPC(next http.Handler, methods map[string]localMethod) http.HandlerFunc {
	read := func(r *http.Request, maxValues int) ([]byte, shape.Size, error) {
		method, known := methods[r.URL.Path]
		if !known {
			return nil, shape.Size{}, nil
		}
		message, err := readMessage(r)
		if err != nil {
			return nil, shape.Size{Bytes: len(message)}, err
		}
		size, err := shape.Wire(message, method.request, maxValues)
		return message, size, misshapen(err)
	}
	return func(w http.ResponseWriter, r *http.Request) {
		message := s.takeIn(r, read)
		header := binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message)))
		r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(header), bytes.NewReader(message)))
		next.ServeHTTP(w, r)
	}
}

// readMessage returns the first message of a gRPC call, uncompressed.
func readMessage(r *http.Request) ([]byte, error) {
	var header [frameHeader]byte
	if _, err := io.ReadFull(r.Body, header[:]); err != nil {
		return nil, unreadable(err)
	}
	length := int64(binary.BigEndian.Uint32(header[1:]))
	message, err := readAll(io.LimitReader(r.Body, length), length)
	switch {
	case err != nil:
		return message, err
	case int64(len(message)) < length:
		return message, unreadable(io.ErrUnexpectedEOF)
	case header[0] == 0:
		return message, nil
	}
	compressor := encoding.GetCompressor(r.Header.Get("Grpc-Encoding"))
	if compressor == nil {
		return message, unreadable(errors.New("it is compressed in an unknown way"))
	}
	plain, err := compressor.Decompress(bytes.NewReader(message))
	if err != nil {
		return message, unreadable(err)
	}
	return readAll(plain, 0)
}

func readJSON(r *http.Request, maxValues int) ([]byte, shape.Size, error) {
	text, err := readAll(r.Body, max(r.ContentLength, 0))
	if err != nil {
		return nil, shape.Size{Bytes: len(text)}, err
	}
	size, err := shape.JSON(text, maxValues)
	return text, size, misshapen(err)
}

// readAll reads a body that has announced a length, or 0 if it has not.
func readAll(body io.Reader, announced int64) ([]byte, error) {
	if announced > shape.MaxBytes {
		return nil, errTooLarge
	}
	all := bytes.NewBuffer(make([]byte, 0, announced+bytes.MinRead))
	switch _, err := all.ReadFrom(io.LimitReader(body, shape.MaxBytes+1)); {
	case err != nil:
		return all.Bytes(), unreadable(err)
	case all.Len() > shape.MaxBytes:
		return all.Bytes(), errTooLarge
	}
	return all.Bytes(), nil
}

func unreadable(err error) error {
	var v violations
	v.invalid("request", "cannot be read: %v", err)
	return v.errFor(malformed)
}

// misshapen turns an error of package shape, or nil, into the API's.
func misshapen(err error) error {
	if err == nil {
		return nil
	}
	var v violations
	v.invalid("request", "%v", err)
	if errors.Is(err, shape.ErrSyntax) {
		return v.errFor(malformed)
	}
	return v.errFor(invalidField)
}
