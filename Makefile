# `make run` needs Go, make and Python 3. `make test-long` also needs curl and jq, and `make lint` golangci-lint.

GOLANGCI_LINT ?= golangci-lint
# Its shared cache names files in other checkouts, and once one of those has gone, it no
# longer recognises generated code.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
FUZZTIME ?= 30s
BUF := bin/tools/buf --config .tools/buf.yaml

.PHONY: run test test-long test-browser test-clients fuzz bench policies usage lists webhooks tables flood costs chaos churn dist check-dist check-deploy upgrade-test cluster-test lint generate check-generated clean bin/shingle

run: bin/shingle bin/envoy
	@bin/shingle dev --data .shingle --envoy bin/envoy --sample

# No result is cached: go test cannot see that some tests run bin/shingle.
# Vetting is left to lint, as go test would analyse every dependency again for each kind of build.
GO_TEST := SHINGLE_TEST_BINARY=$(CURDIR)/bin/shingle go test -count=1 -vet=off -timeout 20m
packages = $$(go list ./... | grep -E $(1))

E2E := internal/testkit/e2e
# The race detector makes tests several times slower. Packages that only compute, or only call the API, are spared it.
SPARED := /(router/simulation|shard/ring|acme/schedule|envoy/(render|routing)|certs|cli|cli/(apply|redirectfile)|console|site/.*|cmd/.*|deploy/.*|loadtest/.*|imports|manualtest)$$
# So are these tests, which make thousands of calls one after another, or count allocations.
SWEEPS := EnvoyEndsWithWhatTheCatalogHas|ReadAndSentBack|NoCalls|AViewerMakesEveryRead|CostASmallMultiple
# These start many processes, and the load tests have real deadlines.
LONG := /($(E2E)|loadtest/(bench|chaos|costs|flood|swarm))$$
# The end-to-end tests that run with the race detector. RACE_E2E=. picks them all.
RACE_E2E ?= ChangesReach|ARejectedVersion|EvictedNames|ShardsAndARelay

# Run this before each commit.
test: bin/envoy
	@.tools/stage "unit tests" env $(GO_TEST) -race -parallel 4 -skip '$(SWEEPS)' $(call packages,-v -e '$(SPARED)' -e '$(LONG)')
	@.tools/stage "unit tests without the race detector" env $(GO_TEST) -parallel 4 $(call packages,'$(SPARED)' | grep -Ev '$(LONG)')
	@.tools/stage "sweeps" env $(GO_TEST) -run '$(SWEEPS)' ./internal/admin ./ondemand
	@.tools/stage "end to end, with the race detector" env $(GO_TEST) -race -parallel 4 -run '$(RACE_E2E)' ./$(E2E)

# Each stage has the machine to itself. Most end-to-end tests wait more than they compute, so several run at once.
test-long: bin/shingle bin/envoy bin/oldest-etcd
	@.tools/stage "end to end" env $(GO_TEST) -parallel 4 -skip '$(RACE_E2E)' ./$(E2E)
	@.tools/stage "the oldest etcd" env SHINGLE_TEST_ETCD=$(CURDIR)/bin/oldest-etcd $(GO_TEST) -parallel 4 ./store/...
	@.tools/stage "small load tests" env $(GO_TEST) ./loadtest/bench ./loadtest/costs ./loadtest/flood ./loadtest/swarm
	@.tools/stage "chaos" env $(GO_TEST) ./loadtest/chaos

# It needs npm, and Chromium on PATH or in SHINGLE_CHROMIUM. SHINGLE_SCREENSHOTS names a folder for those of every page.
# The tests are those in the files that have the build tag.
BROWSER_TESTS ?= $(shell grep -rlx '//go:build browser' internal/testkit | xargs sed -n 's/^func \(Test[A-Za-z0-9_]*\).*/\1/p' | paste -sd '|' -)
test-browser: bin/shingle bin/envoy bin/axe.js
	env $(GO_TEST) -tags browser -parallel 2 -run '^($(BROWSER_TESTS))$$' -p 1 ./internal/testkit/browsertest ./$(E2E)

# It needs Linux, Python 3.11 and Node.js 20. The tests get a network that has only loopback, as
# schemathesis makes up names and URLs. The underscore keeps the folder out of ./...
test-clients: bin/shingle bin/envoy
	.tools/clients/generate bin/_clients
	env $(GO_TEST) -tags clients -exec 'unshare --map-root-user --net' -run 'GeneratedClients|Schemathesis' ./$(E2E) -clients $(CURDIR)/bin/_clients $(CLIENTSFLAGS)

# go test fuzzes one target at a time. Left to itself, it spends most of that shrinking certificates.
fuzz:
	@grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z]*' . | while IFS=: read -r file target; do \
		echo "$$file: $${target#func }"; \
		go test "$$(dirname "$$file")" -run '^$$' -fuzz "^$${target#func }\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x $(FUZZFLAGS) || exit 1; \
	done

bench: bin/shingle bin/envoy bin/last-release policies usage lists webhooks
	go run ./loadtest bench -release $(CURDIR)/bin/last-release $(BENCHFLAGS)
	go test ./internal/admin -run '^$$' -bench FarFromEtcd -benchtime 5s

policies: bin/shingle bin/envoy bin/before-policies
	go run ./loadtest policies -before $(CURDIR)/bin/before-policies $(POLICIESFLAGS)

usage: bin/shingle bin/envoy
	go run ./loadtest usage $(USAGEFLAGS)

lists: bin/shingle bin/envoy
	go run ./loadtest lists $(LISTSFLAGS)

webhooks:
	go test ./internal/admin -run '^$$' -bench Webhook -benchtime 60x

# Each is built from the commit in its file. The underscore keeps the copy out of ./...
bin/last-release bin/before-policies: bin/%: .tools/%
	rm -rf bin/_$* && mkdir -p bin/_$* && git archive "$$(cat $<)" | tar -x -C bin/_$*
	cd bin/_$* && go build -o ../$* ./cmd/shingle

tables: bin/shingle bin/envoy
	go run ./loadtest tables $(TABLESFLAGS)

flood: bin/shingle bin/envoy
	go run ./loadtest flood $(FLOODFLAGS)
	go run ./loadtest neighbour $(NEIGHBOURFLAGS)

costs: bin/shingle bin/envoy
	go run ./loadtest costs $(COSTSFLAGS)

chaos: bin/shingle bin/envoy
	go run ./loadtest/chaos -shingle bin/shingle -envoy bin/envoy $(CHAOSFLAGS)

churn: bin/shingle bin/envoy
	env $(GO_TEST) -v -run EveryResponseIsRight ./$(E2E) -churn 200000

# PLATFORMS=host builds only this machine's archive.
dist:
	rm -rf bin/dist && .tools/dist bin/dist $(PLATFORMS)

check-dist: bin/envoy
	.tools/check-dist bin/envoy

lint: bin/tools/buf bin/proto
	$(GOLANGCI_LINT) run
	cd .tools && $(GOLANGCI_LINT) run
	$(BUF) lint
	$(BUF) format --diff --exit-code --path api/shingle --path internal/model

# The tests that write these two references also fail when they are stale.
generate: bin/tools/buf bin/proto bin/envoy
	.tools/generate
	go test -count=1 ./cmd/shingle -run '^TestCommandReference$$' -update
	go test -count=1 ./internal/testkit/e2e -run '^TestMetrics$$' -update

# The underscore keeps the copy out of ./...
check-generated: bin/tools/buf bin/proto
	@rm -rf bin/_generated && .tools/generate bin/_generated
	@cd bin/_generated && find . -type f | while read -r file; do \
		cmp "$$file" "../../$$file" || { echo "$$file is out of date: run make generate"; exit 1; }; \
	done

# It needs helm, kubectl, kube-apiserver, docker-compose and promtool on PATH, and no cluster or engine.
check-deploy: bin/shingle bin/envoy
	$(GO_TEST) -tags deploy ./deploy/...

# It needs root, micromamba and Debian's apt. See docs/operations/kubernetes.md.
upgrade-test: bin/shingle bin/envoy bin/last-release
	env $(GO_TEST) -tags upgrade -run LastRelease ./$(E2E)

cluster-test: bin/shingle bin/envoy
	.tools/cluster-prepare
	$(GO_TEST) -tags cluster -timeout 60m -parallel 2 -v ./deploy/cluster $(CLUSTERFLAGS)

clean:
	rm -rf bin

bin/shingle:
	go build -o $@ ./cmd/shingle

bin/envoy:
	python3 .tools/fetch-envoy $@

# npm checks the archive against the registry's digest, and runs nothing from it.
bin/axe.js:
	mkdir -p bin && cd bin && archive=$$(npm pack --silent axe-core@4.14.1) && \
		tar -xzOf "$$archive" package/axe.min.js >axe.part && mv axe.part axe.js && rm "$$archive"

bin/oldest-etcd: .tools/etcd/go.mod
	go -C .tools/etcd build -o ../../$@ go.etcd.io/etcd/server/v3

# protoc-gen-go comes from the main module, to match the protobuf runtime.
bin/tools/buf: go.mod .tools/go.mod .tools/protodeps/main.go
	go build -o bin/tools/ google.golang.org/protobuf/cmd/protoc-gen-go
	cd .tools && go build -o ../bin/tools/ tool ./protodeps
	@touch $@

bin/proto: bin/tools/buf
	rm -rf $@ && bin/tools/protodeps $@
