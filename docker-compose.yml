# Two servers and a worker that share PostgreSQL and an S3 store.
# The three secrets have no default: put them in `.env`. Only this machine's loopback gets the ports.
x-sluice: &sluice
  build: .
  environment:
    DATABASE_URL: postgres://sluice:${POSTGRES_PASSWORD:?set it in .env}@postgres/sluice
    SLUICE_STORE_URL: s3://sluice/batches
    AWS_ENDPOINT: http://store:9000
    AWS_ACCESS_KEY_ID: sluice
    AWS_SECRET_ACCESS_KEY: ${STORE_PASSWORD:?set it in .env}
    SLUICE_ADMIN_KEY: ${SLUICE_ADMIN_KEY:?set it in .env}
    SLUICE_AUDIT_KEY: ${SLUICE_AUDIT_KEY:-}
    SLUICE_SOURCES: ${SLUICE_SOURCES:-}
    SLUICE_SINKS: ${SLUICE_SINKS:-}
    SLUICE_WEBHOOK_HOSTS: ${SLUICE_WEBHOOK_HOSTS:-}
    SLUICE_PUBLIC_URL: ${SLUICE_PUBLIC_URL:-http://localhost:8080}
  depends_on:
    postgres:
      condition: service_healthy
    store:
      condition: service_started
  restart: unless-stopped

services:
  sluice:
    <<: *sluice
    ports:
      - 127.0.0.1:8080:8080

  replica:
    <<: *sluice
    ports:
      - 127.0.0.1:8081:8080

  worker:
    <<: *sluice
    command: worker
    healthcheck:
      disable: true

  postgres:
    image: postgres:17-trixie
    environment:
      POSTGRES_USER: sluice
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which the server does not offer until its first-run set-up is done.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, sluice]
      interval: 2s
      retries: 30
    restart: unless-stopped

  store:
    # Silo is a maintained fork of MinIO, with the same settings and the same format on disk.
    image: ${STORE_IMAGE:-pgsty/silo:RELEASE.2026-11-12T00-00-00Z}
    # A folder is a bucket.
    entrypoint: [sh, -c, mkdir -p /data/sluice && exec docker-entrypoint.sh server /data]
    environment:
      MINIO_ROOT_USER: sluice
      MINIO_ROOT_PASSWORD: ${STORE_PASSWORD:?set it in .env}
    volumes:
      - batches:/data
    restart: unless-stopped

volumes:
  batches:
  database:
