.PHONY: run test test-all bench lint generated postgres

run: postgres
	cargo run --locked -- serve

test: postgres
	cargo test --locked

export SLUICE_TEST_TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sluice/tools

# Also the slow suites, and those that need other servers and programs.
test-all: postgres
	scripts/install-test-tools
	scripts/with-minio cargo test --locked -- --include-ignored

bench: postgres
	cargo bench --locked --bench speed

lint:
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings

# The files that the binary writes.
generated:
	cargo build --locked
	cargo run --locked --quiet -- openapi > openapi/openapi.json
	cargo run --locked --quiet -- checks --markdown > docs/check-reference.md
	cargo run --locked --quiet -- checks --schema > docs/contract.schema.json

postgres:
	@scripts/install-postgres
