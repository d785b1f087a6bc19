-- A row is for the grain, in seconds, that starts at a Unix time. That comes early in each key,
-- so writes touch only the newest pages, and old rows go as a range.
CREATE TABLE shingle_tenants (
    grain INTEGER NOT NULL, at BIGINT NOT NULL, account TEXT NOT NULL,
    requests BIGINT NOT NULL, bytes_in BIGINT NOT NULL, bytes_out BIGINT NOT NULL, detailed_requests BIGINT NOT NULL,
    status_2xx BIGINT NOT NULL, status_3xx BIGINT NOT NULL, status_4xx BIGINT NOT NULL, status_5xx BIGINT NOT NULL,
    refused BIGINT NOT NULL, origin_refused BIGINT NOT NULL, origin_timeout BIGINT NOT NULL, origin_tls BIGINT NOT NULL,
    origin_dns BIGINT NOT NULL, origin_reset BIGINT NOT NULL, failed_handshakes BIGINT NOT NULL, unknown_names BIGINT NOT NULL,
    latency_5 BIGINT NOT NULL, latency_10 BIGINT NOT NULL, latency_25 BIGINT NOT NULL, latency_50 BIGINT NOT NULL,
    latency_100 BIGINT NOT NULL, latency_250 BIGINT NOT NULL, latency_500 BIGINT NOT NULL, latency_1000 BIGINT NOT NULL,
    latency_2500 BIGINT NOT NULL, latency_5000 BIGINT NOT NULL, latency_10000 BIGINT NOT NULL, latency_30000 BIGINT NOT NULL,
    PRIMARY KEY (grain, at, account)
) {{clustered}};

CREATE TABLE shingle_domains (
    grain INTEGER NOT NULL, at BIGINT NOT NULL, account TEXT NOT NULL, hostname TEXT NOT NULL,
    requests BIGINT NOT NULL, bytes_in BIGINT NOT NULL, bytes_out BIGINT NOT NULL, detailed_requests BIGINT NOT NULL,
    status_2xx BIGINT NOT NULL, status_3xx BIGINT NOT NULL, status_4xx BIGINT NOT NULL, status_5xx BIGINT NOT NULL,
    refused BIGINT NOT NULL, origin_refused BIGINT NOT NULL, origin_timeout BIGINT NOT NULL, origin_tls BIGINT NOT NULL,
    origin_dns BIGINT NOT NULL, origin_reset BIGINT NOT NULL,
    PRIMARY KEY (grain, at, account, hostname)
) {{clustered}};

-- A source is one process of Envoy or of a router. Nothing with a mark that is no higher is stored again.
CREATE TABLE shingle_sources (
    id TEXT PRIMARY KEY, name TEXT NOT NULL, mark BIGINT NOT NULL, heard_at BIGINT NOT NULL,
    ended INTEGER NOT NULL DEFAULT 0, given_up INTEGER NOT NULL DEFAULT 0, full_at BIGINT
) {{clustered}};

-- An Envoy's counters, as of its mark.
CREATE TABLE shingle_counters (
    source TEXT NOT NULL, account TEXT NOT NULL, measure INTEGER NOT NULL, total BIGINT NOT NULL,
    PRIMARY KEY (source, account, measure)
) {{clustered}};

-- The origins that have failed of late. The streak counts failures since one last did well, and
-- answered its responses since it last did badly.
CREATE TABLE shingle_origins (
    site TEXT NOT NULL, origin TEXT NOT NULL, streak BIGINT NOT NULL, answered BIGINT NOT NULL,
    cause INTEGER NOT NULL, failed_at BIGINT NOT NULL,
    PRIMARY KEY (site, origin)
) {{clustered}};
