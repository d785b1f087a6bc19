package ring_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/shingle-proxy/shingle/shard/ring"
)

func members(n, zones int) []ring.Member {
	list := make([]ring.Member, n)
	for i := range list {
		list[i] = ring.Member{ID: fmt.Sprint("shard-", i), Zone: fmt.Sprint("zone-", i%zones)}
	}
	return list
}

func TestFromNoMembersToMoreThanPartitionsAllAgreeOnTheReplicas(t *testing.T) {
	const partitions = 8
	random := rand.New(rand.NewPCG(1, 1))
	for n := range 2 * partitions {
		for zones := 1; zones <= 3; zones++ {
			list := members(n, zones)
			holders := ring.Holders(list, partitions)
			random.Shuffle(n, func(i, j int) { list[i], list[j] = list[j], list[i] })
			if again := ring.Holders(list, partitions); !reflect.DeepEqual(again, holders) {
				t.Fatalf("%d members in another order give %v, not %v", n, again, holders)
			}
			for p, pair := range holders {
				if len(pair) != min(n, 2) || n >= 2 && (pair[0] == pair[1] || zones > 1 && pair[0].Zone == pair[1].Zone) {
					t.Fatalf("with %d members in %d zones, partition %d has %v", n, zones, p, pair)
				}
			}
		}
	}
}

func TestLoadIsEvenAndAJoinMovesLittle(t *testing.T) {
	const partitions, n = 1024, 6
	before, after := ring.Holders(members(n, 1), partitions), ring.Holders(members(n+1, 1), partitions)
	held, partners, moved := make(map[string]int), make(map[string]int), 0
	for p, pair := range before {
		held[pair[0].ID]++
		held[pair[1].ID]++
		if pair[0].ID == "shard-0" {
			partners[pair[1].ID]++
		}
		for _, m := range after[p] {
			if !slices.Contains(pair, m) {
				moved++
			}
		}
	}
	for id, count := range held {
		if mean := 2 * partitions / n; count > mean*12/10 {
			t.Errorf("%s holds %d partitions, and the mean is %d", id, count, mean)
		}
	}
	if len(partners) != n-1 {
		t.Errorf("one shard's partitions would fall to %v, not to all the others", partners)
	}
	if least := 2 * partitions / (n + 1); moved > least*3/2 {
		t.Errorf("a join moves %d copies, where %d would do", moved, least)
	}
}
