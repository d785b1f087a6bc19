package bench

import "math"

// A metric is a figure's key in the JSON.
type metric string

const (
	// These are taken for each shape.
	coldP50     metric = "cold_p50_ms"
	coldP99     metric = "cold_p99_ms"
	warmP50     metric = "warm_p50_ms"
	coldRate    metric = "cold_per_second"
	proxyMemory metric = "proxy_resident_mib"

	warmCPU       metric = "warm_request_cpu_us"
	readyTime     metric = "ready_ms"
	narrowName    metric = "name_kib_1_route"
	wideName      metric = "name_kib_20_routes"
	wildcardName  metric = "name_kib_wildcard"
	addTime       metric = "add_ms"
	editTime      metric = "edit_ms"
	siteEditTime  metric = "site_edit_ms"
	importTime    metric = "import_seconds"
	etcdBytes     metric = "etcd_bytes_per_domain"
	shardPeak     metric = "shard_peak_anonymous_mib"
	firstLoadTime metric = "first_load_seconds"
	restartTime   metric = "restart_seconds"
	swarmHolder   metric = "swarm_bytes_per_held_name"
	swarmName     metric = "swarm_bytes_per_distinct_name"
	swarmEdit     metric = "swarm_edit_ms"
	stormMedian   metric = "storm_median_seconds"
	stormAll      metric = "storm_all_seconds"
	stormRefusals metric = "storm_refusals"
)

type shapeName string

const (
	sharedShape   shapeName = "shared"
	tenantsShape  shapeName = "tenants"
	wildcardShape shapeName = "wildcard"
)

func (m metric) of(s shapeName) metric { return metric(s) + "_" + m }

type row struct {
	metric
	label string
}

// metricRows returns the rows of the table of figures.
func metricRows() (rows []row) {
	for _, s := range []struct {
		shapeName
		label string
	}{{sharedShape, "Shared site"}, {tenantsShape, "A site for each tenant"}, {wildcardShape, "Shared wildcard"}} {
		for _, r := range []row{
			{coldP50, "cold first request, p50 (ms)"}, {coldP99, "cold first request, p99 (ms)"}, {warmP50, "warm first request, p50 (ms)"},
			{coldRate, "cold names a second"}, {proxyMemory, "proxy's resident memory (MiB)"},
		} {
			rows = append(rows, row{r.of(s.shapeName), s.label + ": " + r.label})
		}
	}
	return append(rows, []row{
		{warmCPU, "CPU for a warm request (microseconds)"},
		{readyTime, "Proxy's start to its first page (ms)"},
		{narrowName, "Envoy's heap for a name, site of 1 route (KiB)"},
		{wideName, "Envoy's heap for a name, site of 20 routes (KiB)"},
		{wildcardName, "Envoy's heap for a name under a shared wildcard (KiB)"},
		{addTime, "New domain, write to served (ms)"},
		{editTime, "Edit of a domain, write to served (ms)"},
		{siteEditTime, "Edit of the shared site, write to served (ms)"},
		{importTime, "Import (s)"},
		{etcdBytes, "etcd's bytes for a domain"},
		{shardPeak, "Most memory that any shard had (MiB)"},
		{firstLoadTime, "A shard's first load (s)"},
		{restartTime, "A shard's restart (s)"},
		{swarmHolder, "Swarm: heap for one more holder of a name (B)"},
		{swarmName, "Swarm: heap for a distinct name (B)"},
		{swarmEdit, "Swarm: edit of a name that all hold (ms)"},
		{stormMedian, "Swarm reconnects: half have a cold name (s)"},
		{stormAll, "Swarm reconnects: all have a cold name (s)"},
		{stormRefusals, "Swarm reconnects: handshakes refused"},
	}...)
}

// sideColumns are its columns.
var sideColumns = []struct {
	sideName
	label string
}{
	{shardSide, "Shingle"}, {routerSide, "Behind a router"}, {caddySide, "Caddy"},
	{bareSide, "Bare Envoy"}, {releaseSide, "Last release"}, {etcdSide, "Bare etcd"},
}

type figures map[metric]map[sideName]float64

func (f figures) set(m metric, s sideName, value float64) {
	if f[m] == nil {
		f[m] = make(map[sideName]float64)
	}
	f[m][s] = value
}

// get is NaN for what was not measured, and so is all that is reckoned from it.
func (f figures) get(m metric, s sideName) float64 {
	if value, ok := f[m][s]; ok {
		return value
	}
	return math.NaN()
}

func (f figures) ratio(m metric, over, under sideName) float64 {
	return f.get(m, over) / f.get(m, under)
}
