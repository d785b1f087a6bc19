package envoyproc

import "time"

func (p *Process) SetStopTimeout(d time.Duration) { p.stopTimeout = d }
