# `make demo` and `make test` install what they need, and use sudo for the parts that need root.

# sudo takes cargo off PATH. Use the caller's toolchain, and leave their cargo home alone.
ifneq ($(SUDO_USER),)
ifeq ($(shell command -v cargo),)
caller_home := $(shell getent passwd $(SUDO_USER) | cut -d: -f6)
export PATH := $(caller_home)/.cargo/bin:$(PATH)
export RUSTUP_HOME ?= $(caller_home)/.rustup
endif
endif

TARGET := $(or $(CARGO_TARGET_DIR),target)
AS_ROOT := $(CURDIR)/scripts/as-root.sh
# Through env, because make looks a bare command up in the PATH that it was started with.
CARGO := env cargo

# End-to-end tests mostly wait for Slurm, so one runs for each GB of memory, up to 16, whatever the cores.
export RUST_TEST_THREADS ?= $(shell awk '/MemTotal/ { n = int($$2 / 1e6) + 1; print (n > 16 ? 16 : n) }' /proc/meminfo)

.PHONY: base build packages demo test test-vm test-schema lint bench bench-burstd bench-money bench-submit bench-sync chaos simulate setup setup-tests
# Measurements must not overlap.
.NOTPARALLEL:

build: setup
	$(CARGO) build --locked --release --workspace

packages:
	scripts/setup.sh --packages
	$(CARGO) build --locked --release --workspace
	scripts/check-glibc.sh $(TARGET)/release
	packaging/build.sh $(TARGET)/release $(TARGET)/packages

demo: setup
	$(CARGO) build --locked --workspace
	$(AS_ROOT) scripts/demo.sh $(TARGET)/debug

# `make test ONLY=link` runs the tests with that, or any of several words, in their names.
test: setup-tests
	$(CARGO) build --locked --workspace --all-targets
	$(AS_ROOT) $(TARGET)/debug/azburst-sandbox prepare
	$(CARGO) test --locked --workspace --no-fail-fast --config 'target."cfg(unix)".runner=["$(AS_ROOT)"]' -- $(ONLY)

# The tests with real NFS, systemd, cloud-init and cgroups, in emulated guests. It takes ONLY too.
test-vm: setup-tests
	$(CARGO) build --locked --workspace --all-targets
	$(AS_ROOT) $(TARGET)/debug/azburst-sandbox prepare --guests
	$(CARGO) test --locked --workspace --test guests --config 'target."cfg(unix)".runner=["$(AS_ROOT)"]' -- \
		--ignored --test-threads=1 --show-output $(ONLY)

# Checks burstd's PUT bodies against Microsoft's JSON Schema, which is not in this repository.
test-schema: setup-tests
	@test -f "$(SCHEMA)" || { echo "Give SCHEMA=FILE: schemas/2024-07-01/Microsoft.Compute.json from Microsoft's repository Azure/azure-resource-manager-schemas." >&2; exit 1; }
	$(CARGO) build --locked --workspace --all-targets
	$(AS_ROOT) $(TARGET)/debug/azburst-sandbox prepare
	AZBURST_SCHEMA="$$(realpath "$(SCHEMA)")" $(CARGO) test --locked --workspace --test azure_contract \
		--config 'target."cfg(unix)".runner=["$(AS_ROOT)"]' -- --ignored

lint: setup-tests
	scripts/setup.sh --lint
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- --deny warnings
	$(CARGO) check --locked --workspace
	git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck
	scripts/check-packaging.sh

# Each measurement is a target named bench-SOMETHING, listed here.
bench: bench-burstd bench-money bench-submit bench-sync

# Runs one of the programs in a benches folder, as root, on what `make build` made.
BENCH := $(CARGO) bench --locked --workspace --config 'target."cfg(unix)".runner=["$(AS_ROOT)"]' --bench

bench-money: build
	$(BENCH) money

# `make bench-burstd ONLY=burst` leaves out the parts `eviction` and `rest`.
bench-burstd: build
	$(BENCH) plan
	$(BENCH) burst -- $(ONLY)

base: build
	scripts/build-base.sh $(TARGET) $(BASE)

# `make bench-submit ONLY="warm cold"` measures those parts. `BASE=461953f` races that commit's programs too.
bench-submit: base
	$(BENCH) submit -- $(ONLY)

# `make bench-sync ONLY="small large"` measures those cases. `BASE=461953f` races that commit's azsync too.
bench-sync: base setup-tests
	azsync/benches/copy/prepare.sh $(TARGET)
	$(AS_ROOT) $(TARGET)/release/azburst-sandbox prepare --slurm 24.11
	$(BENCH) copy -- $(ONLY)

# 100 jobs under random faults, in about ten minutes. `make chaos AZBURST_SEED=2` picks other faults.
chaos: build
	$(BENCH) chaos

# The planner's simulation, and azsync's differential test, each for far longer than in the tests.
simulate: setup-tests
	AZBURST_SCHEDULES=100000 $(CARGO) test --locked --release --workspace --test simulation
	AZSYNC_SEEDS=0..1000 $(CARGO) test --locked --release --workspace --test copying -- --nocapture differential

setup:
	scripts/setup.sh

setup-tests:
	scripts/setup.sh --tests
