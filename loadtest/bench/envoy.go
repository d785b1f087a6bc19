package bench

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/loadtest/rig"
)

const (
	// releaseTables is the last release's default.
	releaseTables = 256
	// Sides take warmTurns turns, each with warmLines connections.
	warmTurns, warmLines = 20, 8
)

// What a browser accepts for an image, and for a page.
const anImage, aPage = "image/avif,image/webp,*/*;q=0.8", "text/html,application/xhtml+xml,*/*;q=0.8"

// browserHeaders are about what else it sends.
var browserHeaders = strings.Join([]string{
	"User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36",
	"Accept-Encoding: gzip, deflate, br, zstd", "Accept-Language: en-GB,en;q=0.9",
	"Referer: https://www.example.com/", "Cookie: session=0123456789abcdef; theme=dark",
	"Sec-Fetch-Dest: image", "Sec-Fetch-Mode: no-cors", "Sec-Fetch-Site: same-origin", "Priority: i",
}, "\r\n")

// measureEnvoy compares Envoys that hold one name: how soon they serve it, and what its requests then cost.
func (b *bench) measureEnvoy(ctx context.Context) error {
	return b.Within(func(r *rig.Rig) error {
		d := b.shared.domains[0]
		starters := []func() (*side, error){
			func() (*side, error) {
				return startSide(ctx, r, shardSide, b.deployment.Shards[0].XDS, b.envoyOptions, d)
			},
			func() (*side, error) { return startBare(ctx, r, b.Workers, d) },
		}
		if b.caddy != "" {
			starters = append(starters, func() (*side, error) { return startCaddy(ctx, r, b.caddy, shape{b.shared.tenancy, []rig.Domain{d}}) })
		}
		if b.release != "" {
			last, err := r.Running(b.release).Deploy(ctx, "release", 1, b.shared.tenancy)
			if err != nil {
				return err
			}
			if err := last.GrowTo(ctx, b.fleet, 1); err != nil {
				return err
			}
			starters = append(starters, func() (*side, error) {
				return startSide(ctx, last.Rig, releaseSide, last.Shards[0].XDS, envoyOptions{releaseTables, b.Workers}, d)
			})
		}
		sides, err := b.timeStarts(starters)
		if err != nil || runtime.GOOS != "linux" {
			return err
		}
		var loads []load
		for _, s := range sides {
			loads = append(loads, load{s, d, anImage})
		}
		costs, err := countCPU(ctx, b.Requests, loads...)
		for i, cost := range costs {
			b.figures.set(warmCPU, sides[i].name, cost)
		}
		return err
	})
}

// timeStarts starts the sides in turns, and returns those of the last round.
func (b *bench) timeStarts(starters []func() (*side, error)) ([]*side, error) {
	sides, timings := make([]*side, len(starters)), make([]rig.Timing, len(starters))
	for range b.Starts {
		for i, start := range starters {
			if sides[i] != nil {
				sides[i].stop()
			}
			s, err := start()
			if err != nil {
				return nil, err
			}
			sides[i], timings[i].Each = s, append(timings[i].Each, s.ready)
			b.figures.set(readyTime, s.name, timings[i].Millis(50))
		}
	}
	return sides, nil
}

// A load is the warm requests for one domain through one side.
type load struct {
	*side
	domain rig.Domain
	accept string
}

// countCPU returns what each load costs its proxy for a request, in microseconds. That is the median of its turns.
func countCPU(ctx context.Context, requests int, loads ...load) ([]float64, error) {
	each := max(1, requests/warmTurns/warmLines)
	spent, medians := make([][]time.Duration, len(loads)), make([]float64, len(loads))
	for range warmTurns {
		for i, l := range loads {
			before, err1 := rig.CPU(l.pid)
			err2 := rig.Each(ctx, warmLines, warmLines, func(ctx context.Context, _ int) error { return l.browse(ctx, each) })
			after, err3 := rig.CPU(l.pid)
			if err := cmp.Or(err1, err2, err3); err != nil {
				return nil, fmt.Errorf("the %s side: %w", l.name, err)
			}
			spent[i] = append(spent[i], (after-before)/time.Duration(each*warmLines))
			medians[i] = 1000 * rig.Milliseconds(rig.Percentile(spent[i], 50))
		}
	}
	return medians, nil
}

// browse sends n requests on one HTTP/1.1 connection.
func (l load) browse(ctx context.Context, n int) error {
	d := l.domain
	conn, err := rig.Dial(ctx, l.https, d.Name)
	if err != nil {
		return err
	}
	defer conn.Close()
	request, reader := fmt.Appendf(nil, "GET /images/logo.png?v=1 HTTP/1.1\r\nHost: %s\r\nAccept: %s\r\n%s\r\n\r\n", d.Name, l.accept, browserHeaders), bufio.NewReader(conn)
	for range n {
		if _, err := conn.Write(request); err != nil {
			return err
		}
		resp, err := http.ReadResponse(reader, nil)
		if err != nil {
			return err
		}
		body, err := io.ReadAll(resp.Body)
		if err := errors.Join(err, resp.Body.Close()); err != nil || string(body) != d.Name {
			return errors.Join(err, fmt.Errorf("%s: got %s: %q", d.Name, resp.Status, body))
		}
	}
	return nil
}
