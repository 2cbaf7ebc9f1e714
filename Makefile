GO ?= go
GOLANGCI_LINT ?= golangci-lint
# BENCH picks benchmarks by name. BENCHTIME is how long each runs, or how often ("100x").
BENCH ?= .
BENCHTIME ?= 5s

.PHONY: build demo test race lint bench

build:
	$(GO) build -o bin/berth ./cmd/berth

demo: build
	bin/berth demo

# -count=1: the end-to-end tests build the binary, so the test cache cannot tell when they are stale.
test:
	$(GO) test -count=1 ./...
	$(GO) -C test test -count=1 ./...

race:
	$(GO) test -race -count=1 ./...
	$(GO) -C test test -race -count=1 ./...

lint:
	$(GOLANGCI_LINT) run ./...
	cd test && $(GOLANGCI_LINT) run ./...

# -p 1: one package's benchmarks must not compete with another's.
bench:
	$(GO) test -p 1 -run '^$$' -bench '$(BENCH)' -benchtime $(BENCHTIME) ./...
	$(GO) -C test test -p 1 -run '^$$' -bench '$(BENCH)' -benchtime $(BENCHTIME) ./...
