// Package webhook posts events to URLs, by the Standard Webhooks specification.
//
// The log of events is the only queue, so a write costs the same however many webhooks there
// are, and a receiver that is down for days fills nothing. Each webhook stores a cursor, and the
// few messages before it that are still pending.
//
//	log ──> tail ──> courier ──> Sender ──> receiver
//	     (one for    (one for each
//	     the shard)  webhook, with its outbox)
//
// [Run] keeps a courier for each webhook in the partitions that are a shard's duty. Couriers
// share nothing that a receiver can hold up. A message is forgotten only after the receiver has
// accepted it, so whoever takes over from a shard that has died sends some again and misses none.
package webhook
