package bench

import "math"

// A metric is a figure's key in the JSON.
type metric string

const (
	coldP50       metric = "cold_p50_ms"
	coldP99       metric = "cold_p99_ms"
	warmP50       metric = "warm_p50_ms"
	warmP99       metric = "warm_p99_ms"
	coldRate      metric = "cold_per_second"
	zipfP50       metric = "zipf_p50_ms"
	zipfP99       metric = "zipf_p99_ms"
	zipfRate      metric = "zipf_per_second"
	proxyMemory   metric = "proxy_resident_mib"
	readyTime     metric = "ready_seconds"
	addTime       metric = "add_ms"
	editTime      metric = "edit_ms"
	earlyAddTime  metric = "early_add_ms"
	earlyEditTime metric = "early_edit_ms"
	siteEditHosts metric = "site_edit_hosts"
	siteEditTime  metric = "site_edit_ms"
	usualP99      metric = "paced_cold_p99_ms"
	editingP99    metric = "site_edit_cold_p99_ms"
	importingP50  metric = "importing_cold_p50_ms"
	importingP99  metric = "importing_cold_p99_ms"
	importTime    metric = "import_seconds"
	etcdBytes     metric = "etcd_bytes_per_domain"
	pageTime      metric = "list_page_ms"
	shardMemory   metric = "shingle_anonymous_mib"
	shardDisk     metric = "shard_disk_mib"
	shardPeak     metric = "shard_peak_anonymous_mib"
	firstLoadTime metric = "first_load_seconds"
	restartTime   metric = "restart_seconds"
)

// metricRows are the rows of the table of figures.
var metricRows = []struct {
	metric
	label string
}{
	{coldP50, "Cold first request, p50 (ms)"},
	{coldP99, "Cold first request, p99 (ms)"},
	{warmP50, "Warm first request, p50 (ms)"},
	{warmP99, "Warm first request, p99 (ms)"},
	{coldRate, "Cold names a second"},
	{zipfP50, "Zipf traffic, p50 (ms)"},
	{zipfP99, "Zipf traffic, p99 (ms)"},
	{zipfRate, "Zipf traffic, visits a second"},
	{proxyMemory, "Proxy's resident memory (MiB)"},
	{readyTime, "Proxy's start to first page (s)"},
	{addTime, "New domain, write to served (ms)"},
	{editTime, "Edit, write to served (ms)"},
	{earlyAddTime, "New domain, with a tenth held (ms)"},
	{earlyEditTime, "Edit, with a tenth held (ms)"},
	{siteEditHosts, "Hosts that an edit of the site reaches"},
	{siteEditTime, "Edit of the site (ms)"},
	{usualP99, "Paced cold p99, before (ms)"},
	{editingP99, "Paced cold p99, meanwhile (ms)"},
	{importingP50, "Cold p50 during an import (ms)"},
	{importingP99, "Cold p99 during an import (ms)"},
	{importTime, "Import (s)"},
	{etcdBytes, "etcd's bytes a domain"},
	{pageTime, "A page of 100 domains (ms)"},
	{shardMemory, "Anonymous memory of Envoy's server (MiB)"},
	{shardPeak, "Most that any shard had (MiB)"},
	{shardDisk, "A shard's copy on disk (MiB)"},
	{firstLoadTime, "Shard's first load (s)"},
	{restartTime, "Shard's restart (s)"},
}

// sideColumns are its columns.
var sideColumns = []struct {
	sideName
	label string
}{
	{shardSide, "On a shard"}, {routerSide, "Behind a router"}, {smallSide, "Less stored"},
	{floorSide, "Floor"}, {caddySide, "Caddy"}, {eagerSide, "Eager"}, {etcdSide, "Bare etcd"},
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
