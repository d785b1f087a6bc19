package admin

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/admin/rest"
	"github.com/shingle-proxy/shingle/internal/admin/shape"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
)

// gRPC and the gateway both decode a request before any interceptor sees it. So each request
// is taken in here first: its token is checked, and only then is its body read and measured.
// One that is refused goes on with an empty body, for the interceptor to report the refusal
// like any other error.

// frameHeader is the length of what precedes a gRPC message: whether it is compressed, and its size.
const frameHeader = 5

// A bodyReader returns the body of a request in the form that its decoder is to get.
type bodyReader func(r *http.Request) ([]byte, shape.Size, error)

// takeIn returns the body of r, or nil once it has refused the call.
func (c *call) takeIn(r *http.Request, read bodyReader) []byte {
	if c.refused != nil {
		return nil
	}
	body, err := c.read(r, read)
	if err != nil {
		c.refused = apierr.From(err)
		return nil
	}
	return body
}

func (c *call) read(r *http.Request, read bodyReader) ([]byte, error) {
	secret, err := auth.BearerIn(r.Header.Values("Authorization"))
	if err != nil {
		return nil, err
	}
	// An operator may look at the cluster while etcd is down, and a write over its rate is
	// refused without etcd. So those two, whose tokens were lately good, wait for the method.
	if c.operators.Recall(secret, time.Now()) == nil && c.ticket.RefuseWrite() == nil {
		if err := c.signIn(r.Context(), secret); err != nil {
			return nil, err
		}
	}
	body, size, err := read(r)
	c.ticket.ChargeBytes(size.Weight())
	if err == nil {
		err = c.ticket.AwaitRoom(r.Context(), size.Weight())
	}
	return body, err
}

// signIn finds out who has secret, and moves the call under that caller's limits.
func (c *call) signIn(ctx context.Context, secret string) error {
	token, reading, err := c.identify(ctx, c.method, secret)
	if err != nil {
		if ctx.Err() == nil { // to give up early is no excuse
			c.ticket.Reject(apierr.From(err).Code == codes.Unauthenticated)
		}
		return err
	}
	c.caller, c.reading, c.signedIn = auth.Caller{Token: token, Secret: secret}, reading, time.Now()
	return c.ticket.Accept(c.caller)
}

// takeInRPC takes in gRPC calls. None of the API's methods has more than one request.
func takeInRPC(next http.Handler, conn *rest.Conn) http.HandlerFunc {
	read := func(r *http.Request) ([]byte, shape.Size, error) {
		request := conn.RequestOf(r.URL.Path)
		if request == nil {
			return nil, shape.Size{}, nil
		}
		message, err := readMessage(r)
		if err != nil {
			return nil, shape.Size{Bytes: len(message)}, err
		}
		size, err := shape.Wire(message, request, shape.MaxValues)
		return message, size, misshapen(err)
	}
	return func(w http.ResponseWriter, r *http.Request) {
		message := callOf(r.Context()).takeIn(r, read)
		header := binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message)))
		r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(header), bytes.NewReader(message)))
		next.ServeHTTP(w, r)
	}
}

// takeInREST takes in REST calls.
func takeInREST(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := callOf(r.Context())
		rest.SetBody(r, c.takeIn(r, readJSON))
		if c.refused != nil {
			if c.refused.Code == codes.ResourceExhausted { // whatever the route
				c.countRefusal(r.Context(), c.refused)
				rest.WriteError(w, c.refused)
				return
			}
			r.URL.RawQuery = ""
		}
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

func readJSON(r *http.Request) ([]byte, shape.Size, error) {
	text, err := readAll(r.Body, max(r.ContentLength, 0))
	if err != nil {
		return nil, shape.Size{Bytes: len(text)}, err
	}
	size, err := shape.JSON(text, shape.MaxValues)
	return text, size, misshapen(err)
}

// readAll reads a body that has announced a length, or 0 if it has not.
func readAll(body io.Reader, announced int64) ([]byte, error) {
	if announced > shape.MaxBytes {
		return nil, apierr.ErrTooLarge
	}
	all := bytes.NewBuffer(make([]byte, 0, announced+bytes.MinRead))
	switch _, err := all.ReadFrom(io.LimitReader(body, shape.MaxBytes+1)); {
	case err != nil:
		return all.Bytes(), unreadable(err)
	case all.Len() > shape.MaxBytes:
		return all.Bytes(), apierr.ErrTooLarge
	}
	return all.Bytes(), nil
}

func unreadable(err error) error {
	var v apierr.Violations
	v.Invalid("request", "cannot be read: %v", err)
	return v.Err(apierr.Malformed)
}

// misshapen turns an error of package shape, or nil, into the API's.
func misshapen(err error) error {
	if err == nil {
		return nil
	}
	var v apierr.Violations
	v.Invalid("request", "%v", err)
	if errors.Is(err, shape.ErrSyntax) {
		return v.Err(apierr.Malformed)
	}
	return v.Err(apierr.InvalidField)
}

// storePatience is how long the store gets to confirm an operator's token that was lately good.
const storePatience = time.Second

// identify returns the token of the caller of a method. The cluster is looked at most when etcd
// is down. So its methods, and no others, take a remembered token if the store does not answer.
func (s *server) identify(ctx context.Context, method, secret string) (*model.Token, *store.Reading, error) {
	var known *model.Token
	if strings.HasPrefix(method, "/"+shinglev1.ClusterService_ServiceDesc.ServiceName+"/") {
		known = s.operators.Recall(secret, time.Now())
	}
	if known != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, storePatience)
		defer cancel()
	}
	t, reading, err := auth.Authenticate(ctx, s.Store, secret)
	switch {
	case known != nil && errors.Is(err, store.ErrUnavailable):
		return known, nil, nil
	case errors.Is(err, auth.ErrBadToken):
		s.operators.Forget(auth.HashSecret(secret))
	case t.GetRole() == shinglev1.Token_OPERATOR:
		s.operators.Remember(secret, t, time.Now())
	}
	return t, reading, err
}
