// Package schema declares every kind of key in the store, once: how the key is spelled, what
// record its value holds, whether that has a secret, whether shards copy it, and whether it is
// in backups. Transactions, backups, rotations and shards all follow these declarations.
//
// Keys are relative to the store's root, "<prefix>/v1/". In a pattern, <name> stands for an id,
// and P for the partition of the next id, as three hexadecimal digits. A <number> is spelled
// by [Number].
package schema

import "github.com/shingle-proxy/shingle/internal/model"

// The kinds that shards copy and routers serve from.
var (
	Tenants = served[*model.Tenant](model.KindTenant)
	Sites   = served[*model.Site](model.KindSite, sealingAll(siteSecrets))
	// Domains are the verified claims, of which a hostname has at most one.
	Domains    = served[*model.Domain](model.KindDomain, sealing(domainSecret))
	Chains     = served[*model.Chain](model.KindChain)
	Challenges = served[*model.Challenges](model.KindChallenges)
	Rules      = served[*model.Rules](model.KindRules, sealing(rulesSecrets))
	Deployment = served[*model.Deployment](model.KindDeployment)
)

// The store as a whole.
var (
	// Identity has to be there for anything else to be read or written. A backup has it in its header.
	Identity = records[*model.Identity]("identity", notBackedUp)
	// Restoring takes the place of Identity until a restore is complete.
	Restoring = records[*model.Identity]("restoring", transient)
	// Writers are put by every commit of one process each, so that a rewound etcd is noticed.
	Writers = markers("writer/<id>", transient)
)

// Tenants, sites and tokens.
var (
	// Usages count what depends on a tenant, site, chain or origin. They are apart from those
	// records so that counting sends nothing to a router. They are also the index of tenants and sites.
	Usages = records[*model.Usage]("usage/<kind>/P/<id>")
	// History has the versions of each site.
	History = records[*model.HistoryEntry]("history/P/<site>/<uid number>/<version number>", sealing(historySecrets))
	Tokens  = records[*model.Token]("token/P/<id>", partitionedBy(TokenOwner))
)

// Domains and their proofs.
var (
	// Claims are the domains that are not verified. Verifying one moves it to Domains.
	Claims = records[*model.Domain]("claim/P/<hostname>/<tenant>", sealing(domainSecret))
	// DomainIndex lists each tenant's domains, verified or not.
	DomainIndex = markers("index/P/<tenant>/P/<hostname>")
	// Statuses say what is wrong with a claim, only while something is.
	Statuses = records[*model.Status]("status/P/<hostname>/<tenant>")
	// Checks are the claims whose DNS is being checked with backoff.
	Checks = records[*model.Check]("check/P/<hostname>/<tenant>")
	// Reviews are the wildcards that a tenant has gained or lost, until the proofs of its names beneath have followed.
	Reviews = markers("review/P/<tenant>/<wildcard>")
	// Edges is what domains have been told to point at.
	Edges = records[*model.Edges]("edges")
)

// Managed lists the resources of each manager, by their names in the API.
var Managed = markers("managed/<manager>/<name>")

// Deleted domains.
var (
	// Deleted are those that can be restored. The name of a superseded one ends in ~<uid>.
	Deleted = records[*model.DeletedDomain]("deleted/P/<tenant>/<name>", sealing(deletedSecret))
	// PurgeQueues list the same in the order in which they are due.
	PurgeQueues = markers("purge/P/<tenant>/<queue>/<time number>/<name>")
	// Sweeps say that some of a tenant's are due by a time.
	Sweeps = markers("sweep/<time number>/P/<tenant>")
)

// The log of events.
var (
	// Events has a record for each transaction that recorded any.
	Events    = records[*model.EventRecord]("event/<segment number>/<random number>")
	EventHead = records[*model.EventHead]("events/head")
	EventTail = records[*model.EventTail]("events/tail")
	// Stirred is written with whatever can make other records' domains go live or stop, so that shards review theirs.
	Stirred = markers("events/stirred", transient)
)

// Webhooks. An owner is a tenant's id, or "-" for the deployment.
var (
	Webhooks        = records[*model.Webhook]("webhook/P/<owner>/<id>", sealingAll(webhookSecrets))
	WebhookProgress = records[*model.WebhookProgress]("delivery/P/<owner>/<id>")
	WebhookAttempts = records[*model.WebhookAttempts]("attempt/P/<owner>/<id>/<slot number>")
)

// IssuingPrefix starts the few keys that all shards read about issuing, as one range.
const IssuingPrefix = "issuing/"

// Issuing certificates.
var (
	// Authority is the local CA.
	Authority = records[*model.Authority]("authority", sealing(authoritySecret))
	// Orders are the certificates that are being got by ACME, or could not be.
	Orders = records[*model.Order]("order/P/<hostname>", sealing(orderSecret))
	// Allowances say how much of each of the CA's rate limits is used.
	Allowances = records[*model.Allowance]("allowance/P/<id>", partitionedBy(func(id string) string { return id }))

	Accounts       = records[*model.Account](IssuingPrefix+"account/<id number>", sealing(accountSecret))
	IssuingControl = records[*model.IssuingControl](IssuingPrefix + "control")
	// QueueSummaries say how many domains wait for a certificate at each shard.
	QueueSummaries = records[*model.QueueSummary](IssuingPrefix+"outlook/<shard>", transient)
	// RetryNow has the hostnames whose orders are to wait no longer. They sort last in the range.
	RetryNow = markers(IssuingPrefix + "sooner/<hostname>")
)

// ClusterPrefix starts the keys that every shard watches to review the roster.
const ClusterPrefix = "cluster/"

// The running processes.
var (
	// TicketKeys are in no backup, as whoever had them could read the TLS 1.2 sessions of their time.
	TicketKeys = records[*model.TicketKeys]("tickets", transient, sealing(ticketSecret))
	// Roster outlasts the leases, so that a restart moves no data.
	Roster = records[*model.Roster](ClusterPrefix+"roster", transient)
	// Alive is under each shard's lease. Its value is text, and names the process.
	Alive = markers(ClusterPrefix+"alive/<shard>", transient)
	// Probes ask the process that has a shard's id to show that it is running.
	Probes = markers(ClusterPrefix+"knock/<shard>", transient)
	// ShardKeys say which key-encryption keys each shard has, and which its copy needs.
	ShardKeys = records[*model.Presence](ClusterPrefix+"keys/<shard>", transient)
	// Fleet has the routers and Envoys that may be serving.
	Fleet = markers("fleet/<kind>/<instance>/<id>", transient)
)
