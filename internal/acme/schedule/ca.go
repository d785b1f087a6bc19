package schedule

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

// MaxCAs is how many CAs there may be.
const MaxCAs = 8

// A CA is one that certificates are ordered from.
type CA struct {
	Directory string
	Limits
}

// A CASet has some of [Rules.CAs], by index.
type CASet uint8

func only(ca int) CASet { return 1 << ca }

// Has reports whether a CA is in s.
func (s CASet) Has(ca int) bool { return s&only(ca) != 0 }

func (r *Rules) all() CASet { return only(len(r.CAs)) - 1 }

func (r *Rules) at(directory string) (ca int, ok bool) {
	ca = slices.IndexFunc(r.CAs, func(c CA) bool { return c.Directory == directory })
	return ca, ca >= 0
}

// Issuer returns the CA that c came from, to Shingle or to whoever had it imported.
func (r *Rules) Issuer(c *model.Certificate) (ca int, ok bool) {
	return r.at(cmp.Or(r.Account(c.GetAccount()).GetDirectory(), c.GetAcmeDirectory()))
}

// candidates yields the CAs that a need may go to, the best first.
func (r *Rules) candidates(need Need) iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, set := range [...]CASet{need.Home, ^need.Home} {
			for ca := range r.CAs {
				if (set &^ need.Barred).Has(ca) && !yield(ca) {
					return
				}
			}
		}
	}
}

// barred returns the CAs that o, which may be nil, is not to go to now, and when the first of
// them may be tried again.
func (r *Rules) barred(now time.Time, o *model.Order) (set CASet, lifted time.Time) {
	lifted = never
	for _, s := range o.GetStandings() {
		if ca, ok := r.at(s.GetDirectory()); ok && s.GetRetryUnixMilli() > now.UnixMilli() {
			set, lifted = set|only(ca), timeutil.Earlier(lifted, time.UnixMilli(s.GetRetryUnixMilli()))
		}
	}
	return set, lifted
}

// standing returns how o stands with a CA, to be changed.
func (r *Rules) standing(o *model.Order, ca int) *model.Standing {
	s := o.Standing(r.CAs[ca].Directory)
	if s == nil {
		s = &model.Standing{Directory: r.CAs[ca].Directory}
		o.Standings = append(o.Standings, s)
	}
	if ca == 0 && o.GetPlaceUnixMilli() != 0 {
		s.PlaceUnixMilli, s.TurnUnixMilli = o.GetPlaceUnixMilli(), o.GetTurnUnixMilli()
		o.PlaceUnixMilli, o.TurnUnixMilli = 0, 0
	}
	return s
}

// ofOneCA reports whether another CA may well issue where one has failed with a code. A name
// that does not lead here, or fails validation, would only spend the others' limits too.
func ofOneCA(code shinglev1.Problem_Code) bool {
	switch code {
	case shinglev1.Problem_CAA_FORBIDS, shinglev1.Problem_AWAITING_ALLOWANCE, shinglev1.Problem_CA_UNREACHABLE,
		shinglev1.Problem_CA_REFUSED, shinglev1.Problem_NAME_NOT_ELIGIBLE:
		return true
	default:
		return false
	}
}

// passOn says in o when to go on, now that the job's CA is barred. It returns the problem to show,
// or nil for none that is new: the tenant is not told of what the next CA makes good at once.
func (r *Rules) passOn(now time.Time, j Job, o *model.Order) (p *shinglev1.Problem) {
	barred, lifted := r.barred(now, o)
	shown := o.GetFailure()
	o.RetryUnixMilli = 0
	switch {
	case barred == r.all():
		p, o.RetryUnixMilli = r.stoppedBy(now, j.Need, o), lifted.UnixMilli()
	case j.Open&^barred != 0, ofOneCA(shown) && shown != shinglev1.Problem_AWAITING_ALLOWANCE:
		return nil
	default:
		p = &shinglev1.Problem{
			Code: shinglev1.Problem_AWAITING_ALLOWANCE, Actor: shinglev1.Problem_NOBODY,
			Message: "the order waits its turn at another CA, as " + r.standing(o, j.CA).GetProblem().GetMessage(),
		}
	}
	count(o, p.GetCode())
	o.EstimateUnix, p.NextCheckTime = p.GetEstimateTime().GetSeconds(), timestamppb.New(lifted)
	return p
}

// stoppedBy returns the problem of an order that every CA has stopped. A wait for a limit comes
// first, as that will end by itself. Else it is that of the CA which is preferred.
func (r *Rules) stoppedBy(now time.Time, need Need, o *model.Order) *shinglev1.Problem {
	var first, soonest *shinglev1.Problem
	var lines int
	var speed float64 // the part of its way through the lines that it goes in a second
	for ca := range r.candidates(Need{Home: need.Home}) {
		s := r.standing(o, ca)
		p := s.GetProblem()
		first = cmp.Or(first, p)
		if p.GetEstimateTime() == nil {
			continue
		}
		at := p.GetEstimateTime().AsTime()
		if soonest == nil || at.Before(soonest.GetEstimateTime().AsTime()) {
			soonest = p
		}
		if s.GetPlaceUnixMilli() != 0 && s.GetTurnUnixMilli() == 0 {
			lines, speed = lines+1, speed+1/max(at.Sub(now).Seconds(), 1)
		}
	}
	p := proto.CloneOf(cmp.Or(soonest, first))
	if lines > 1 { // those ahead stand in every line too, and each is served from one
		p.EstimateTime = timestamppb.New(timeutil.Earlier(p.GetEstimateTime().AsTime(), now.Add(time.Duration(float64(time.Second)/speed))))
	}
	return p
}
