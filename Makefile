.PHONY: run test test-all bench lint generated postgres

run: postgres
	cargo run --locked -- serve

test: postgres
	cargo test --locked

# Also the suites that need an S3 server.
test-all: postgres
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
