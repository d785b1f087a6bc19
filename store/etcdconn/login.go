package etcdconn

import (
	"context"
	"errors"
	"sync/atomic"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// A login gets a token from etcd when a call first needs one, and again when that is
// refused. The client can do so itself, but then cannot be made while etcd is down.
type login struct {
	credentials Credentials
	token       atomic.Pointer[string] // nil until there is one; empty if etcd wants none
	turn        chan struct{}          // held while logging in, which costs etcd a bcrypt
}

func newLogin(c Credentials) *login { return &login{credentials: c, turn: make(chan struct{}, 1)} }

func (l *login) unary(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if method == pb.Auth_Authenticate_FullMethodName {
		return invoke(ctx, method, req, reply, conn, options...)
	}
	for first := true; ; first = false {
		token, err := l.current(ctx, conn)
		if err != nil {
			return err
		}
		err = invoke(withToken(ctx, *token), method, req, reply, conn, options...)
		// A simple token names a raft index, and etcd waits to reach that before it
		// looks further. One that has been restored may never do so.
		if refusesToken(err) || err != nil && Overdue(ctx) {
			l.token.CompareAndSwap(token, nil)
		}
		if !refusesToken(err) || !first { // a call that is refused has had no effect
			return err
		}
	}
}

// stream sends the token that the latest call used. etcd checks it as each watch is
// created, and not afterwards.
func (l *login) stream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	token, err := l.current(ctx, conn)
	if err != nil {
		return nil, err
	}
	return open(withToken(ctx, *token), desc, conn, method, options...)
}

// current returns the token, and logs in if there is none.
func (l *login) current(ctx context.Context, conn *grpc.ClientConn) (*string, error) {
	if token := l.token.Load(); token != nil {
		return token, nil
	}
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	if token := l.token.Load(); token != nil {
		return token, nil
	}
	password, err := l.credentials.password()
	if err != nil {
		return nil, err
	}
	resp, err := pb.NewAuthClient(conn).Authenticate(ctx, &pb.AuthenticateRequest{Name: l.credentials.User, Password: password}, grpc.WaitForReady(true))
	if err != nil && !errors.Is(rpctypes.Error(err), rpctypes.ErrAuthNotEnabled) {
		return nil, err
	}
	token := resp.GetToken()
	l.token.Store(&token)
	return &token, nil
}

func withToken(ctx context.Context, token string) context.Context {
	if token == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, token)
}

func refusesToken(err error) bool {
	err = rpctypes.Error(err)
	return errors.Is(err, rpctypes.ErrInvalidAuthToken) || errors.Is(err, rpctypes.ErrAuthOldRevision) || errors.Is(err, rpctypes.ErrUserEmpty)
}
