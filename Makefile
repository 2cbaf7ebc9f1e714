GO ?= go
GOLANGCI_LINT ?= golangci-lint
# BENCH picks benchmarks by name. BENCHTIME is how long each runs, or how often ("100x").
BENCH ?= .
BENCHTIME ?= 5s
# SEEDS is how many seeds of the fault simulation soak runs, from FIRST_SEED on.
SEEDS ?= 10000
FIRST_SEED ?= 1
# RACE_TESTS picks, by name, the tests of the built binary that race runs.
RACE_TESTS ?= .
comma := ,

.PHONY: build demo test test-gpu race chaos soak lint bench

# go-nvml would print some 150 lines of warnings about NVML's deprecated functions.
export CGO_CFLAGS ?= -O2 -g -Wno-deprecated-declarations

# Bound at start, as some toolchains do by default, NVML's symbols would keep the binary from running at all.
build:
	$(GO) build $(if $(filter linux,$(shell $(GO) env GOOS)),-ldflags=-extldflags=-Wl$(comma)-z$(comma)lazy) -o bin/berth ./cmd/berth

demo: build
	bin/berth demo

# -count=1: the end-to-end tests build the binary, so the test cache cannot tell when they are stale.
# -p 4: several packages' tests mostly wait.
test:
	$(GO) test -count=1 -p 4 ./...
	$(GO) -C test test -count=1 -timeout 20m ./...

# This needs NVIDIA GPUs that nothing else uses.
test-gpu:
	$(GO) -C test test -count=1 -v -tags gpu -run '^TestHardware' .

# The simulator starts no goroutine, and would take longer than all the rest.
race:
	$(GO) test -race -count=1 -p 4 $$($(GO) list ./... | grep -v '/internal/sim$$')
	$(GO) -C test test -race -count=1 -timeout 20m -run '$(RACE_TESTS)' ./...

# These keep both cores of a small machine busy, and so run one at a time, and apart from the rest.
chaos:
	$(GO) -C test test -count=1 -v -timeout 30m -tags chaos -run '^TestChaos' .

soak:
	$(GO) test -count=1 -timeout 0 -v -run '^TestSeeds$$' ./cmd/berth/internal/faults -seeds $(SEEDS) -first-seed $(FIRST_SEED)

lint:
	$(GOLANGCI_LINT) run ./...
	cd test && $(GOLANGCI_LINT) run ./...

# -p 1: one package's benchmarks must not compete with another's.
bench:
	$(GO) test -p 1 -run '^$$' -bench '$(BENCH)' -benchtime $(BENCHTIME) ./...
	$(GO) -C test test -p 1 -run '^$$' -bench '$(BENCH)' -benchtime $(BENCHTIME) ./...
