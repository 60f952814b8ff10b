.PHONY: run wheel demo test test-slow test-all bench bench-scaling lint generated postgres tools

run: postgres
	@echo 'Once it listens, open http://localhost:8080. `make demo`, in another terminal, fills it with some feeds.'
	cargo run --locked --profile quick -- serve

# Leaves the wheel in `dist/`.
wheel:
	python3 -m pip wheel --no-deps --wheel-dir dist .

demo:
	@examples/demo/load

test: postgres
	cargo test --locked --workspace $(FEATURES)

export SLUICE_TEST_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sluice/tools

# Only the slow suites, and those that need other servers and programs.
test-slow: postgres tools
	scripts/with-minio cargo test --locked --workspace --all-features -- --ignored

# Both parts use the same features, so the tests are built once.
test-all: FEATURES = --all-features
test-all: test test-slow

bench: postgres
	@scripts/install-peers
	cargo bench --locked --bench speed

bench-scaling: postgres tools
	cargo bench --locked --all-features --bench speed -- kafka spark

lint: postgres tools
	scripts/lint-scripts
	cargo fmt --all --check
	scripts/prepare-sql --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo clippy --locked --workspace --all-targets --all-features -- -D warnings

# The query metadata, and the files that the binary writes.
generated: postgres
	scripts/prepare-sql
	cargo build --locked
	cargo run --locked --quiet -- openapi > openapi/openapi.json
	cargo run --locked --quiet -- checks --markdown > docs/check-reference.md
	cargo run --locked --quiet -- checks --schema > docs/contract.schema.json

postgres:
	@scripts/install-postgres

tools:
	@scripts/install-test-tools
