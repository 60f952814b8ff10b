.PHONY: run demo test test-all bench bench-scaling lint generated postgres tools

run: postgres
	@echo 'Once it listens, open http://localhost:8080. `make demo`, in another terminal, fills it with some feeds.'
	cargo run --locked -- serve

demo:
	@examples/demo/load

test: postgres
	cargo test --locked

export SLUICE_TEST_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sluice/tools

# Also the slow suites, and those that need other servers and programs.
test-all: postgres tools
	scripts/with-minio cargo test --locked --all-features -- --include-ignored

bench: postgres
	cargo bench --locked --bench speed

bench-scaling: postgres tools
	cargo bench --locked --all-features --bench speed -- kafka spark

lint: tools
	scripts/lint-scripts
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --all-targets --all-features -- -D warnings

# The files that the binary writes.
generated:
	cargo build --locked
	cargo run --locked --quiet -- openapi > openapi/openapi.json
	cargo run --locked --quiet -- checks --markdown > docs/check-reference.md
	cargo run --locked --quiet -- checks --schema > docs/contract.schema.json

postgres:
	@scripts/install-postgres

tools:
	@scripts/install-test-tools
