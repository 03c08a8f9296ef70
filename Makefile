# Each target installs what it needs first, through scripts/setup.

ROOT     := $(filter 0,$(shell id -u))
PREFIX   ?= $(if $(ROOT),/usr/local,$(HOME)/.local)
DESTDIR  ?=
FUZZTIME ?= 10m
FUZZTIME_REST ?= 20s
export CGO_ENABLED = 0

LINT_VERSION := 2.12.2
LINT_DIR     := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/vendofs/golangci-lint-$(LINT_VERSION)
LINT         := $(LINT_DIR)/bin/golangci-lint

# Go's test cache cannot see a mount or a built binary change. Vetting is left to lint.
TEST := go test -count=1 -vet=off
RACE := CGO_ENABLED=1 $(TEST) -race
# These start no goroutines, so the race detector would only slow them.
SERIAL := vendofs/mounts vendofs/internal/text vendofs/internal/ignore
UNITS = $(filter-out $(SERIAL) vendofs/integration%,$(shell go list ./...))
# Filling a disk and acting as another user take root.
AS_ROOT := $(if $(ROOT),,-exec '$(CURDIR)/scripts/as-root')
# Most tests wait for the disk or for another process, so more of them fit than there are cores.
INTEGRATION := $(AS_ROOT) -parallel 4 -timeout 20m

POSTGRES_FILES = $(shell grep -rlE '^//go:build ([^!]* )?postgres' --include='*_test.go' .)
POSTGRES_TESTS = $(shell sed -nE 's/^func (Test\w+).*/\1/p' $(POSTGRES_FILES) </dev/null | paste -sd'|')

.PHONY: help build demo test test-postgres lint linter soak soak-tests fuzz fixture bench install uninstall dist clean

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-14s %s\n", $$1, $$2 }' Makefile

build: ## build bin/vendofs
	@scripts/setup build
	go build -o bin/vendofs ./cmd/vendofs

demo: build ## mount a throwaway workspace, write to it and commit
	@scripts/setup mount
	@scripts/demo bin/vendofs

test: ## run the tests; the unit and concurrency tests run under the race detector
	@scripts/setup test
	$(TEST) $(SERIAL)
	$(RACE) $(UNITS)
	$(TEST) $(INTEGRATION) ./integration/...
	$(RACE) $(INTEGRATION) -run 'Race|Racing|Concurrent' ./integration/...

test-postgres: ## run the Postgres tests against a temporary server
	@scripts/setup test postgres
	scripts/with-postgres $(TEST) $(INTEGRATION) -p 1 -tags postgres -run '^($(POSTGRES_TESTS))$$' $(sort $(dir $(POSTGRES_FILES)))

lint: linter ## check formatting, and run go vet and golangci-lint
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "gofmt would change: $$unformatted"; exit 1; }
	go vet ./...
	go vet -tags postgres,soak ./...
	go vet -tags manpages ./cmd/vendofs
	$(LINT) run --allow-parallel-runners ./...

linter: $(LINT)

# Building it takes minutes, and conda-forge's build seconds.
$(LINT):
	@scripts/setup build
ifneq ($(shell command -v micromamba),)
	micromamba create -q -y -p $(LINT_DIR) -c conda-forge golangci-lint=$(LINT_VERSION)
else
	GOBIN=$(@D) GOTOOLCHAIN=$$(go env GOVERSION) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)
endif

soak: ## run the tests at full size beside the fuzzers (about an hour)
	@scripts/setup test
	@$(MAKE) --no-print-directory -j2 soak-tests fuzz FUZZFLAGS='-parallel 1'

soak-tests:
	$(TEST) $(AS_ROOT) -p 1 -timeout 0 -tags soak ./...

fuzz: ## fuzz the main parsers for FUZZTIME each, and the others for FUZZTIME_REST
	@scripts/setup build
	@grep -rEo --include='*_test.go' '^func Fuzz\w+' . | while IFS=': ' read -r file _ name; do \
		case $$name in FuzzJournal|FuzzLedger|FuzzImport|FuzzPath) time=$(FUZZTIME);; *) time=$(FUZZTIME_REST);; esac; \
		(set -x; go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $$time -fuzzminimizetime 100x $(FUZZFLAGS) "$${file%/*}") || exit; \
	done

fixture: ## make the test fixture of the present storage format anew
	@scripts/setup test
	$(TEST) $(AS_ROOT) ./integration -run '^TestFormatFixturesOpen$$' -write-fixture

bench: build ## measure beside fuse-overlayfs and git; BENCH='-rows untar -runs 5' narrows it
	@scripts/setup bench postgres
	go build -o bin/bench ./bench
	scripts/with-postgres bin/bench $(BENCH)

install: build ## install under PREFIX (~/.local, or /usr/local for root)
	packaging/install bin/vendofs '$(PREFIX)' '$(DESTDIR)'

uninstall: ## remove what install put under PREFIX; data directories stay
	packaging/install --remove '$(PREFIX)' '$(DESTDIR)'

dist: ## build a static archive and a .deb in dist/
	@scripts/setup build dist
	go build -trimpath -ldflags='-s -w' -o dist/vendofs ./cmd/vendofs
	packaging/dist dist/vendofs dist
	@rm dist/vendofs

clean: ## remove bin/ and dist/
	rm -rf bin dist
