package cli

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/shingle-proxy/shingle/internal/cli/redirectfile"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

const (
	stdinPath = "-"
	// maxInputBytes is more than any parser takes, so each states its own limit.
	maxInputBytes = redirectfile.MaxBytes + 1
)

// parseFile reads the file at path, or standard input, and parses it.
func parseFile[T any](ctx context.Context, c *client, path string, parse func([]byte) (T, error)) (T, error) {
	var parsed T
	data, err := c.readFile(ctx, path)
	if err == nil {
		parsed, err = parse(data)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return parsed, usagef("%s: %w", fileLabel(path), err)
	}
	return parsed, nil
}

func fileLabel(path string) string {
	if path == stdinPath {
		return "standard input"
	}
	return path
}

// readFile gives up when ctx ends, though a read of a terminal or a pipe cannot
// itself be stopped.
func (c *client) readFile(ctx context.Context, path string) ([]byte, error) {
	if path == stdinPath {
		if c.stdinRead {
			return nil, errors.New("only one flag can read it; give the other a file")
		}
		c.stdinRead = true
	}
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = readBounded(path, c.env.Stdin)
		done <- err
	}()
	select {
	case err := <-done:
		return data, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func readBounded(path string, stdin io.Reader) ([]byte, error) {
	r := stdin
	if path != stdinPath {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		r = file
	}
	return io.ReadAll(io.LimitReader(r, maxInputBytes))
}

func (c *client) readToken(ctx context.Context) (string, error) {
	if c.tokenFile != "" {
		return parseFile(ctx, c, c.tokenFile, parseToken)
	}
	text := c.env.Getenv("SHINGLE_TOKEN")
	if text == "" {
		return "", exitError{errors.New("no token; set SHINGLE_TOKEN or give --token-file (for `shingle dev`, source the file env in its data directory)"), exitDenied}
	}
	token, err := parseToken([]byte(text))
	if err != nil {
		return "", usagef("SHINGLE_TOKEN: %w", err)
	}
	return token, nil
}

// bearerToken is the syntax of RFC 6750, section 2.1.
var bearerToken = regexp.MustCompile(`^[\w.~+/-]{1,1000}=*$`)

// parseToken's errors never quote the file.
func parseToken(file []byte) (string, error) {
	text, err := textutil.Decode(file)
	if err != nil {
		return "", err
	}
	token := strings.TrimSpace(text)
	if token == "" {
		return "", errors.New("it is empty; it should hold a token's secret")
	}
	if !bearerToken.MatchString(token) {
		return "", errors.New("expected a token's secret and nothing else, as `shingle token create` prints it")
	}
	return token, nil
}
