package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/shingle-proxy/shingle/internal/cli"
	"github.com/shingle-proxy/shingle/internal/node/standalone"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/etcdconn"
	"github.com/shingle-proxy/shingle/store/sealing"
)

// A storeLocation is what the flags say of where the store is.
type storeLocation struct {
	endpoints       []string
	prefix, keyFile string
	credentials     etcdconn.Credentials

	// Only `shingle store` has these.
	data      string // the folder of a `shingle standalone`, in place of endpoints
	restoring bool   // it is made if it is missing, and its copy is of no more use afterwards
	stopped   bool   // no server has it, as reach has found
}

func storeFlags(flags *pflag.FlagSet) *storeLocation {
	l := new(storeLocation)
	flags.StringSliceVar(&l.endpoints, "etcd", nil, "the `addresses` of etcd's members (required)")
	flags.StringVar(&l.prefix, "etcd-prefix", store.DefaultPrefix, "the etcd `key` beneath which the store lives")
	flags.StringVar(&l.credentials.CAFile, "etcd-ca", "", "reach etcd over TLS, and trust the roots in this `FILE`")
	flags.StringVar(&l.credentials.CertFile, "etcd-cert", "", "reach etcd over TLS, and show it the client certificate in this `FILE`")
	flags.StringVar(&l.credentials.KeyFile, "etcd-key", "", "the `FILE` of the private key of --etcd-cert")
	flags.StringVar(&l.credentials.User, "etcd-user", "", "log in to etcd as this `user`")
	flags.StringVar(&l.credentials.PasswordFile, "etcd-password-file", "", "the `FILE` of the password of --etcd-user")
	flags.StringVar(&l.keyFile, "key-file", "", "the `FILE` of the key that seals private keys (required)")
	return l
}

func (l *storeLocation) check() error {
	if len(l.endpoints) == 0 || l.keyFile == "" {
		return cli.UsageError(errors.New("--etcd and --key-file are required"))
	}
	return nil
}

func (l *storeLocation) open(use func(*store.Store) error) error {
	if err := l.check(); err != nil {
		return err
	}
	keyring, err := sealing.ReadKeyFile(l.keyFile)
	if err != nil {
		return cli.UsageError(err)
	}
	return l.openWith(keyring, use)
}

func (l *storeLocation) openWith(keyring *sealing.Keyring, use func(*store.Store) error) error {
	client, err := l.credentials.Dial(l.endpoints)
	if err != nil {
		return cli.UsageError(err)
	}
	defer client.Close()
	return use(store.New(client, l.prefix, keyring))
}

// keyPath returns the key file that is named or implied, if any is.
func (l *storeLocation) keyPath() string {
	if l.keyFile == "" && l.data != "" && len(l.endpoints) == 0 {
		return standalone.KeyFile(l.data)
	}
	return l.keyFile
}

// settle makes sure that the flags name one store, in etcd or in a data folder.
func (l *storeLocation) settle() error {
	switch {
	case len(l.endpoints) == 0 && l.data == "":
		return cli.UsageError(errors.New("--etcd and --key-file are required, or the --data of `shingle standalone`"))
	case len(l.endpoints) == 0:
		return nil
	case l.data != "" && standalone.IsData(l.data): // a shard's settings have both, and its folder has no store
		return cli.UsageError(fmt.Errorf("%s has a store of its own; give --data or --etcd, not both", l.data))
	}
	return l.check()
}

// reach is like open, but also takes a data folder.
func (l *storeLocation) reach(ctx context.Context, use func(*store.Store) error) error {
	if err := l.settle(); err != nil {
		return err
	}
	if len(l.endpoints) > 0 {
		return l.open(use)
	}
	open := standalone.OpenData
	if l.restoring {
		open = standalone.CreateData
	}
	data, err := open(ctx, l.data)
	if err != nil {
		return err
	}
	defer data.Close()
	keyring, err := sealing.ReadKeyFile(l.keyPath())
	if err != nil {
		return cli.UsageError(err)
	}
	l.stopped = !data.Running
	if err := use(store.New(data.Etcd, store.DefaultPrefix, keyring)); err != nil || !l.restoring {
		return err
	}
	return data.DropCopy()
}
