package cache_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
)

const (
	app      = "app.example.com"
	www      = "www.example.com"
	wildcard = "*.example.com"
)

func TestEnvoyRestartsWhileEveryShardIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRelay(t, 1)
		r.serve(app, "exact")
		r.serve(wildcard, "wild")
		r.start()
		r.connect(app, www).want("exact wild").leave()
		pass(10 * time.Second) // the shards are not yet known to be down
		r.change(func() { r.down = true })
		pass(10 * time.Minute)
		r.connect(app, www, "new.example.com").want("exact wild " + cannotTell).leave()
		r.wantDomains(wildcard, app, www)

		r.change(func() { r.down = false })
		pass(31 * time.Second)
		r.wantDomains() // the site was the last to be let go of
	})
}

func TestIdleRecordsStayCurrent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRelay(t, 10)
		r.serve(app, "one")
		r.serve(www, "one")
		r.start()
		r.connect(app, www, "other.example.com").want("one one " + notServed).leave() // so it knows of no wildcard
		r.serve(app, "two")
		r.set(model.Key{Kind: model.KindDomain, ID: www}, nil)
		pass(time.Minute)
		before := r.subscribes
		r.change(func() { r.down = true })
		r.connect(app, www).want("two " + notServed)
		if r.subscribes != before {
			t.Errorf("subscribed upstream %d more times", r.subscribes-before)
		}
	})
}

func TestLeastRecentlyUsedGoFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRelay(t, 5) // the deployment, the tenant, the site and two names
		r.start()
		for _, name := range []string{"a.test", "b.test", "c.test", "a.test"} {
			r.serve(name, "one")
			r.connect(name).want("one").leave()
		}
		pass(29 * time.Second)
		r.wantDomains("a.test", "b.test", "c.test")
		pass(2 * time.Second)
		r.wantDomains("a.test", "c.test")
	})
}

func TestAbsencesGoFirstUnlessAWildcardNeedsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRelay(t, 5)
		r.serve(wildcard, "wild")
		r.start()
		r.connect(www).want("wild").leave()
		pass(time.Minute)
		r.connect("a.example.org", "b.example.org", "c.example.org").want(notServed).leave()
		pass(26 * time.Second) // the router keeps them a while itself
		r.wantDomains(wildcard, www)
	})
}

func TestLaggingReplicaUndoesNothingThatIsIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRelay(t, 10)
		r.serve(app, "two")
		r.start()
		r.connect(app).want("two").leave()
		r.change(func() { r.revision -= 2 })
		r.serve(app, "one")
		r.connect(app).want("two")
	})
}
