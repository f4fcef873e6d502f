COMMIT       := $(shell git describe --always --dirty --abbrev=12 --exclude='*' 2>/dev/null || echo unknown)
LINT_VERSION := v2.15.0
LINT         := .tools/golangci-lint-$(LINT_VERSION)/golangci-lint
FUZZTIME     ?= 10s

.PHONY: build run test test-race test-clients lint fuzz bench

# One static binary.
build:
	CGO_ENABLED=0 go build -trimpath -ldflags '-X main.commit=$(COMMIT)' -o bin/penstock ./cmd/penstock

# A broker on 127.0.0.1:9092, with its data in ./data.
run: build
	exec bin/penstock serve $(ARGS)

# Needs nothing but Go.
test:
	go test ./...

# Needs a C compiler, as the race detector does.
test-race:
	CGO_ENABLED=1 go test -race ./...

# Installs outside clients and runs them against the broker.
test-clients:
	tests/clients/install.sh
	go test -count=1 -tags clients ./tests/clients/...

lint: $(LINT)
	$(LINT) run ./...
	GOOS=darwin CGO_ENABLED=0 go vet -tags clients ./...

$(LINT):
	GOBIN='$(CURDIR)/$(@D)' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

# Go fuzzes one target at a time, so this finds them all and gives each FUZZTIME. Minimizing would otherwise use it up.
fuzz:
	@set -e; for file in $$(grep -rl --include='*_test.go' '^func Fuzz' .); do \
		for target in $$(sed -n 's/^func \(Fuzz[A-Za-z0-9_]*\)(.*/\1/p' $$file); do \
			echo "$$target in $$(dirname $$file)"; \
			go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x $$(dirname $$file); \
		done; \
	done

# Throughput and latency of a broker with syncs on. ARGS takes the flags of penstock bench.
bench: build
	bin/penstock bench $(ARGS)
