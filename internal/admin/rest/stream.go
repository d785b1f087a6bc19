package rest

import (
	"cmp"
	"context"
	"io"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
)

// ndjson is the media type of a stream, for a caller whose Accept asks for it. Any other gets the same
// lines as application/json.
const ndjson = "application/x-ndjson"

type lineMarshaler struct{ *runtime.JSONPb }

// StreamContentType implements [runtime.StreamContentType].
func (lineMarshaler) StreamContentType(any) string { return ndjson }

// NewStream implements [grpc.ClientConnInterface], for methods of which only the server streams.
func (l *Conn) NewStream(ctx context.Context, _ *grpc.StreamDesc, name string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	method := l.methods[name]
	return &localStream{
		server: localServerStream{ctx: received(ctx), replies: make(chan proto.Message)},
		serve: func(stream grpc.ServerStream) error {
			return l.interceptStream(method.service, stream, &grpc.StreamServerInfo{FullMethod: name, IsServerStream: true}, method.stream)
		},
	}, nil
}

// A localStream is the gateway's end of a stream. Its handler runs until the request ends.
type localStream struct {
	grpc.ClientStream // the gateway calls none of the rest
	server            localServerStream
	serve             func(grpc.ServerStream) error

	first proto.Message // a reply that Header has taken
	err   error         // the handler's, once replies is closed
}

func (s *localStream) SendMsg(req any) error {
	s.server.request = req.(proto.Message)
	return nil
}

func (s *localStream) CloseSend() error {
	go func() {
		s.err = cmp.Or(s.serve(&s.server), io.EOF)
		close(s.server.replies)
	}()
	return nil
}

// Header waits for the first reply, so that a refusal gets its HTTP status.
func (s *localStream) Header() (metadata.MD, error) {
	s.first = <-s.server.replies
	if s.first == nil {
		return nil, s.err
	}
	return metadata.MD{}, nil
}

func (s *localStream) RecvMsg(into any) error {
	reply := s.first
	s.first = nil
	if reply == nil {
		reply = <-s.server.replies
	}
	if reply == nil {
		return s.err
	}
	proto.Merge(into.(proto.Message), reply)
	return nil
}

type localServerStream struct {
	grpc.ServerStream // no handler calls the rest
	ctx               context.Context
	request           proto.Message
	replies           chan proto.Message
}

func (s *localServerStream) Context() context.Context { return s.ctx }

func (s *localServerStream) RecvMsg(into any) error {
	proto.Merge(into.(proto.Message), s.request)
	return nil
}

func (s *localServerStream) SendMsg(reply any) error {
	select {
	case s.replies <- reply.(proto.Message):
		return nil
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
}
