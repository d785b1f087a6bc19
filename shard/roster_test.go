package shard

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
)

const dropAfter = 5 * time.Minute

// A cluster is shards that follow the roster's rules, with no I/O.
type cluster struct {
	t      *testing.T
	now    time.Time
	roster *model.Roster
	shards []*simulated
	cutOff string // the id of one that no other can link to
	loads  int    // partitions loaded, by any shard
}

type simulated struct {
	memberView
	running  bool
	assigned model.PartitionSet
}

func newCluster(t *testing.T, n, zones int) *cluster {
	t.Helper()
	c := &cluster{t: t, now: time.Unix(1, 0), roster: new(model.Roster)}
	for i := range n {
		c.shards = append(c.shards, &simulated{memberView: memberView{id: fmt.Sprint("s", i), zone: fmt.Sprint("z", i%zones), dropAfter: dropAfter}})
	}
	return c
}

func (s *simulated) start() { s.running, s.leaving = true, false }

// review is one turn of Member.Run, and of Member.Leave if it has been called.
func (c *cluster) review(s *simulated) {
	if !s.running {
		return
	}
	s.now, s.alive = c.now, make(map[string]bool)
	s.reaches = func(id string) bool { return id != c.cutOff }
	for _, other := range c.shards {
		s.alive[other.id] = other.running
	}
	next, err := s.amend(c.roster)
	if err != nil {
		c.t.Fatal(err)
	}
	c.roster, s.assigned = next, share(next, s.id)
	s.loaded = s.loaded.Without(s.loaded.Without(s.assigned))
	s.running = !s.leaving || !handedOver(next, s.id)
}

func (c *cluster) load(s *simulated, most int) {
	for p := range s.assigned.Without(s.loaded).All() {
		most--
		if s.running && most >= 0 {
			s.loaded.Add(p)
			c.loads++
		}
	}
}

func (c *cluster) settle() {
	for range 20 {
		before, loads := c.roster, c.loads
		for _, s := range c.shards {
			c.review(s)
			c.load(s, model.Partitions)
		}
		if proto.Equal(before, c.roster) && loads == c.loads {
			return
		}
	}
	c.t.Fatal("the roster does not come to rest")
}

// copies returns the fewest and most running shards that any partition is loaded on.
func (c *cluster) copies() (fewest, most int) {
	var counts [model.Partitions]int
	for _, s := range c.shards {
		for p := range s.loaded.All() {
			if s.running {
				counts[p]++
			}
		}
	}
	fewest = len(c.shards)
	for _, n := range counts {
		fewest, most = min(fewest, n), max(most, n)
	}
	return fewest, most
}

func TestAQuickRestartMovesNoData(t *testing.T) {
	c := newCluster(t, 4, 1)
	for _, s := range c.shards {
		s.start()
	}
	c.settle()
	loads := c.loads
	for i, s := range c.shards {
		s.leaving, s.running = true, i%2 == 0 // the others are killed
		c.settle()
		c.now = c.now.Add(dropAfter / 2)
		c.settle()
		s.start()
		c.settle()
	}
	if c.loads != loads {
		t.Errorf("%d partitions were loaded", c.loads-loads)
	}
}

// Shards join and are told to stop in any order and at any stage of each other's loading.
// The first always stays, so there is always someone to hand over to.
func TestNoPartitionIsEverLeftWithoutAReplica(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		c := newCluster(t, 6, 1+int(seed%3))
		c.shards[0].start()
		c.settle()
		for step := range 300 {
			switch s := c.shards[random.IntN(len(c.shards))]; random.IntN(12) {
			case 0:
				if !s.running {
					s.start()
				}
			case 1:
				s.leaving = s != c.shards[0]
			case 2:
				c.now = c.now.Add(dropAfter / 3)
			case 3, 4, 5, 6:
				c.load(s, random.IntN(model.Partitions))
			default:
				c.review(s)
			}
			if fewest, _ := c.copies(); fewest == 0 {
				t.Fatalf("seed %d, step %d: a partition has no holder", seed, step)
			}
		}

		c.settle()
		c.now = c.now.Add(2 * dropAfter)
		c.settle()
		want := min(2, len(c.roster.GetMembers()))
		if fewest, most := c.copies(); fewest != want || most != want || len(active(c.roster)) != len(c.roster.GetMembers()) {
			t.Fatalf("seed %d: at rest, partitions have from %d to %d holders, with members %v", seed, fewest, most, ringOf(c.roster.GetMembers()))
		}
	}
}

func TestNothingIsGivenUpToAShardThatCannotBeReached(t *testing.T) {
	c := newCluster(t, 3, 1)
	c.shards[0].start()
	c.shards[1].start()
	c.settle()
	c.cutOff = c.shards[2].id
	c.shards[2].start()
	c.settle()
	if a, b := c.shards[0].loaded.Len(), c.shards[1].loaded.Len(); a+b != 2*model.Partitions {
		t.Errorf("the old holders have kept %d and %d partitions", a, b)
	}
	c.cutOff = ""
	c.settle()
	if _, most := c.copies(); most != 2 {
		t.Errorf("once it can be reached, some partition has %d holders", most)
	}
}

func TestPartitionsWhoseReplicasHaveAllDiedAreCovered(t *testing.T) {
	c := newCluster(t, 4, 1)
	for _, s := range c.shards {
		s.start()
	}
	c.settle()
	c.shards[1].running, c.shards[2].running = false, false
	if fewest, _ := c.copies(); fewest != 0 {
		t.Fatal("the two shared no partition")
	}
	c.settle()
	if fewest, _ := c.copies(); fewest != 1 {
		t.Errorf("some partition has %d holders", fewest)
	}
	c.shards[1].start()
	c.shards[2].start()
	c.settle()
	if fewest, most := c.copies(); fewest != 2 || most != 2 {
		t.Errorf("once they are back, partitions have from %d to %d holders", fewest, most)
	}
}
