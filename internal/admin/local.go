package admin

import (
	"context"
	"net/http"
	"net/url"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/rest"
	"github.com/shingle-proxy/shingle/internal/admin/shape"
)

// A Dialer returns a connection to the API within the process, for the sender of a request who has
// shown a token's secret. Its calls are checked and limited as if that sender had made them.
type Dialer func(r *http.Request, secret string) grpc.ClientConnInterface

func (s *server) dialer(services *rest.Conn) Dialer {
	return func(r *http.Request, secret string) grpc.ClientConnInterface {
		return localConn{s, services, r.RemoteAddr, "Bearer " + secret}
	}
}

type localConn struct {
	server        *server
	services      *rest.Conn
	remote        string
	authorization string
}

// Invoke implements [grpc.ClientConnInterface].
func (l localConn) Invoke(ctx context.Context, method string, req, reply any, _ ...grpc.CallOption) (err error) {
	call := func(_ http.ResponseWriter, r *http.Request) {
		callOf(r.Context()).takeIn(r, func(*http.Request) ([]byte, shape.Size, error) { // there is nothing to decode
			size, err := shape.Of(req.(proto.Message))
			if size.Bytes > shape.MaxBytes {
				return nil, size, apierr.ErrTooLarge
			}
			return nil, size, misshapen(err)
		})
		err = l.services.Invoke(metadata.AppendToOutgoingContext(r.Context(), "authorization", l.authorization), method, req, reply)
	}
	r := &http.Request{Method: http.MethodPost, URL: &url.URL{Path: method}, Header: http.Header{"Authorization": {l.authorization}}, RemoteAddr: l.remote}
	l.server.arrive(http.HandlerFunc(call))(nil, r.WithContext(ctx))
	return err
}

// NewStream implements [grpc.ClientConnInterface].
func (localConn) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, apierr.NoSuchMethod.Errorf("a connection within the process has no streams")
}
