// Package etcdconn connects to etcd: with TLS and a password, to one member at a time, and
// without waiting for it to be up.
package etcdconn

import (
	"context"
	"fmt"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/status"
)

// Dial returns a client for an etcd cluster, which the caller closes. It does not wait
// for a connection, as a shard has to start while etcd is down.
func Dial(endpoints []string) (*clientv3.Client, error) { return Credentials{}.Dial(endpoints) }

// Dial is like the function [Dial], for an etcd that wants credentials. It fails if
// they are incomplete or cannot be read.
func (c Credentials) Dial(endpoints []string) (*clientv3.Client, error) {
	secure, err := c.tlsConfig(endpoints)
	if err != nil {
		return nil, err
	}
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = 50*time.Millisecond, 2*time.Second
	options := []grpc.DialOption{
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 5 * time.Second}),
		grpc.WithDisableServiceConfig(), // the client's, which asks for round robin
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"` + balancerName + `": {}}]}`),
		grpc.WithChainUnaryInterceptor(keepCause),
	}
	if c.User != "" || c.PasswordFile != "" {
		if _, err := c.password(); err != nil {
			return nil, err
		}
		l := newLogin(c)
		options = append(options, grpc.WithChainUnaryInterceptor(l.unary), grpc.WithChainStreamInterceptor(l.stream))
	}
	return clientv3.New(clientv3.Config{
		Endpoints:            endpoints,
		TLS:                  secure,
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 5 * time.Second,
		DialOptions:          options,
		Logger:               zap.NewNop(), // its errors are returned, and logged with their context
	})
}

// keepCause saves the reason why a call never got a connection, such as a certificate
// that was refused. The client would say only that the deadline has passed.
func keepCause(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	err := invoke(ctx, method, req, reply, conn, options...)
	if cause, ok := strings.CutPrefix(status.Convert(err).Message(), "latest balancer error: "); ok {
		return fmt.Errorf("no member can be reached: %s", cause)
	}
	return err
}
