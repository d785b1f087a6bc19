package model

import "time"

// TicketKeyPeriod is how long one key seals TLS session tickets, and how long a ticket is good for.
const TicketKeyPeriod = 6 * time.Hour

// TicketKeySize is the length of a key, as Envoy takes it.
const TicketKeySize = 80
