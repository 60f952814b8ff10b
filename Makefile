.PHONY: run test test-all bench lint openapi postgres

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

openapi:
	cargo run --locked --quiet -- openapi > openapi/openapi.json.new
	mv openapi/openapi.json.new openapi/openapi.json

postgres:
	@scripts/install-postgres
