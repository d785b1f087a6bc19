package apply

import "context"

// Apply makes the changes in order, and marks those that are done. It goes no further than
// the request in which one fails, and so prunes only once all else is done. A resource that has
// changed since it was compared is left alone, and is among the [*Faults].
func (p *Plan) Apply(ctx context.Context) error {
	if err := p.Refusal(); err != nil {
		return err
	}
	written := len(p.Changes) - p.Count(Delete)
	for i, part := range [][]*Change{p.Changes[:written], p.Changes[written:]} {
		for k, changes := range byKind(part, func(c *Change) kind { return c.name.kind }) {
			do, faults := p.writeDeclarations, new(Faults)
			if deletes := i > 0; deletes {
				do = p.prune
			} else if k == webhookKind {
				do = p.writeWebhooks
			}
			if err := do(ctx, changes, faults); err != nil {
				return err
			} else if faults.count > 0 {
				return faults
			}
		}
	}
	return nil
}

func (p *Plan) writeDeclarations(ctx context.Context, changes []*Change, faults *Faults) error {
	resources := make([]*resource, len(changes))
	for i, c := range changes {
		resources[i], c.want.declared.Fingerprint = c.want, c.fingerprint
	}
	for len(changes) > 0 && faults.count == 0 {
		results, err := p.send(ctx, resources, false)
		if err != nil {
			return err
		}
		for i, result := range results {
			if changes[i].Done, changes[i].token = result.GetFailure() == nil, result.GetChangeToken(); !changes[i].Done {
				resources[i].refused(faults, result.GetFailure())
			}
		}
		changes, resources = changes[len(results):], resources[len(results):]
	}
	return nil
}

// Awaited returns what to wait for once the plan has been applied: the names of the domains that
// will get certificates, and the change tokens.
func (p *Plan) Awaited() (domains, tokens []string) {
	for _, c := range p.Changes {
		if c.want != nil && c.want.declared.GetDomain().GetVouched() {
			domains = append(domains, c.Resource)
		}
		if c.token != "" {
			tokens = append(tokens, c.token)
		}
	}
	return domains, tokens
}
