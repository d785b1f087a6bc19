package swarm

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// Memory says where one measure of the servers' memory goes, in bytes. It is read four
// times: before the swarm, with every Envoy connected and empty, with each name loaded by one
// Envoy on each server that is to have it, and with all loaded.
type Memory struct {
	Before int64 `json:"before"`
	After  int64 `json:"after"`
	// PerEnvoy is the cost of a connection and a stream that holds nothing.
	PerEnvoy float64 `json:"per_envoy"`
	// PerHeldName is what one more Envoy adds by holding a name that its server has already.
	// It is zero if none does.
	PerHeldName float64 `json:"per_held_name"`
	// PerDistinctName is what a server keeps once for a name, however many hold it.
	PerDistinctName float64 `json:"per_distinct_name"`
	// AllIn is all the growth, over [Result.Held].
	AllIn float64 `json:"all_in_per_held_name"`
}

func (r *Result) apportion(before, connected, distinct, full int64) Memory {
	m := Memory{Before: before, After: full}
	if r.Held > r.Distinct {
		m.PerHeldName = float64(full-distinct) / float64(r.Held-r.Distinct)
	}
	m.PerEnvoy = float64(connected-before) / float64(r.Envoys)
	m.PerDistinctName = float64(distinct-connected)/float64(r.Distinct) - m.PerHeldName
	m.AllIn = float64(full-before) / float64(r.Held)
	return m
}

// fill connects the Envoys and loads their names.
func (s *swarm) fill(ctx context.Context, r *Result) error {
	before, err := s.Gauge.Memory(ctx)
	if err != nil {
		return err
	}
	var after [3]Usage
	var took [3]time.Duration
	for i, phase := range []struct {
		text string
		run  func(*envoy) error
	}{
		{fmt.Sprintf("connecting %d Envoys", r.Envoys), func(e *envoy) error { return e.connect(ctx) }},
		{fmt.Sprintf("loading %d names once", r.Distinct), func(e *envoy) error { return e.load(ctx, e.novel) }},
		{fmt.Sprintf("loading them %d times more", r.Held-r.Distinct), func(e *envoy) error { return e.load(ctx, e.common) }},
	} {
		s.begin("%s", phase.text)
		took[i], err = s.each(atOnce, phase.run)
		if err != nil {
			return err
		}
		after[i], err = s.Gauge.Memory(ctx)
		if err != nil {
			return err
		}
	}
	r.LoadSeconds = (took[1] + took[2]).Seconds()
	r.Heap = r.apportion(before.Heap, after[0].Heap, after[1].Heap, after[2].Heap)
	r.Resident = r.apportion(before.Resident, after[0].Resident, after[1].Resident, after[2].Resident)
	return nil
}

// An Edit is the mean cost of editing one name.
type Edit struct {
	Holders int `json:"holders"`
	// Responses counts those to any Envoy, replica or not.
	Responses float64 `json:"responses"`
	// Millis is from the start of the write until the last replica has it.
	Millis    float64 `json:"ms"`
	CPUMillis float64 `json:"cpu_ms"`
}

func (s *swarm) measureEdits(ctx context.Context, name string) (Edit, error) {
	s.begin("editing a name that %d hold", len(s.holders[name]))
	responses := s.responses.Load()
	took, cpu, err := s.timed(ctx, func() error {
		for range s.Edits {
			if err := s.edit(ctx, name); err != nil {
				return err
			}
		}
		return nil
	})
	n := float64(s.Edits)
	return Edit{len(s.holders[name]), float64(s.responses.Load()-responses) / n, took.Seconds() * 1000 / n, cpu.Seconds() * 1000 / n}, err
}

// edit returns once every replica of a name has its new host.
func (s *swarm) edit(ctx context.Context, name string) error {
	for _, e := range s.holders[name] {
		e.expectEdit(name)
	}
	if err := s.Edit(ctx, name); err != nil {
		return fmt.Errorf("edit %s: %w", name, err)
	}
	for _, e := range s.holders[name] {
		if err := e.await(ctx, 0); err != nil {
			return err
		}
	}
	return nil
}

// A Reconnect is what follows when every Envoy loses its connection, and all come back at
// once. Each lists what it holds, and asks for one certificate that it lacks.
type Reconnect struct {
	// These are how long half the Envoys, and all, took to get that certificate.
	MedianSeconds float64 `json:"median_seconds"`
	AllSeconds    float64 `json:"all_seconds"`
	// EditSeconds is until an edit, made after that, had reached the most widely held name's
	// replicas. CPUSeconds is the servers' until then.
	EditSeconds float64 `json:"edit_seconds"`
	CPUSeconds  float64 `json:"cpu_seconds"`
	// Retries counts the certificates that were refused, and given on asking again. A visitor
	// would have had a failed handshake.
	Retries int `json:"retries"`
	// Heap is the servers' afterwards.
	Heap int64 `json:"heap_bytes"`
}

func (s *swarm) measureReconnect(ctx context.Context, subject string) (r Reconnect, err error) {
	s.begin("reconnecting")
	took, cpu, err := s.timed(ctx, func() error {
		start := time.Now()
		s.disconnect()
		served := make(chan float64, len(s.envoys))
		if _, err := s.each(len(s.envoys), func(e *envoy) error {
			defer func() { served <- time.Since(start).Seconds() }()
			return e.reconnect(ctx)
		}); err != nil {
			return err
		}
		var times []float64
		for _, e := range s.envoys {
			times, r.Retries = append(times, <-served), r.Retries+e.retried()
		}
		r.MedianSeconds, r.AllSeconds = times[(len(times)-1)/2], slices.Max(times)
		return s.edit(ctx, subject)
	})
	if err != nil {
		return r, err
	}
	usage, err := s.Gauge.Memory(ctx)
	r.EditSeconds, r.CPUSeconds, r.Heap = took.Seconds(), cpu.Seconds(), usage.Heap
	return r, err
}

// timed returns how long fn takes, and the CPU time that the servers use meanwhile.
func (s *swarm) timed(ctx context.Context, fn func() error) (took, cpu time.Duration, err error) {
	before, err := s.Gauge.CPU(ctx)
	if err != nil {
		return 0, 0, err
	}
	start := time.Now()
	if err := fn(); err != nil {
		return 0, 0, err
	}
	took = time.Since(start)
	after, err := s.Gauge.CPU(ctx)
	return took, after - before, err
}
