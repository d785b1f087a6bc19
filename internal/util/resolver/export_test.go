package resolver

// AgeProbe makes the last probe too old to stand for another.
func (r *Resolver) AgeProbe() { r.last.Store(&probe{failure: r.Failure()}) }
