# The default key and password are for trying Sluice on one machine, whose loopback alone gets the port.
services:
  sluice:
    build: .
    environment:
      DATABASE_URL: postgres://sluice:${POSTGRES_PASSWORD:-sluice}@postgres/sluice
      SLUICE_ADMIN_KEY: ${SLUICE_ADMIN_KEY:-change-me}
      SLUICE_SOURCES: ${SLUICE_SOURCES:-}
      SLUICE_SINKS: ${SLUICE_SINKS:-}
      SLUICE_WEBHOOK_HOSTS: ${SLUICE_WEBHOOK_HOSTS:-}
      SLUICE_PUBLIC_URL: ${SLUICE_PUBLIC_URL:-http://localhost:8080}
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - batches:/data
    depends_on:
      postgres:
        condition: service_healthy
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: sluice
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-sluice}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which the server does not offer until its first-run set-up is done.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, sluice]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  batches:
  database:
