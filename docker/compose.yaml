# docs/operations.md says how to start it. Settings come from docker/.env.
name: ondol

x-ondol: &ondol
  build:
    context: ..
    dockerfile: docker/Dockerfile
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  env_file:
    - path: .env
      required: false
  environment:
    ONDOL_SECRET_KEY: ${ONDOL_SECRET_KEY:?Make one with openssl rand -hex 32}
    ONDOL_PUBLIC_URL: ${ONDOL_PUBLIC_URL:-http://127.0.0.1:8000}
    DATABASE_URL: postgres://ondol:${POSTGRES_PASSWORD:?Set it to random letters and digits}@postgres:5432/ondol
    CELERY_BROKER_URL: redis://redis:6379/0
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_healthy

x-checks: &checks
  interval: 30s
  timeout: 15s
  start_period: 60s
  start_interval: 2s

services:
  web:
    <<: *ondol
    command: [ondol-server, serve, --only, web, --host, 0.0.0.0, --port, "8000", --workers, "2"]
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]

  worker:
    <<: *ondol
    command: [ondol-server, serve, --only, worker]
    healthcheck:
      <<: *checks
      test: [CMD-SHELL, "celery --app ondol_site.celery inspect ping --timeout 5 --destination celery@$$(hostname)"]

  beat:
    <<: *ondol
    command: [ondol-server, serve, --only, beat]
    healthcheck:
      <<: *checks
      test: [CMD-SHELL, "find $$ONDOL_HOME/beat-alive -mmin -1 | grep -q ."]

  postgres:
    image: postgres:17-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: ondol
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it to random letters and digits}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *checks
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, ondol]

  # It only hurries work along, so it keeps nothing on disk.
  redis:
    image: redis:7-alpine
    restart: unless-stopped
    command: [redis-server, --save, ""]
    healthcheck:
      <<: *checks
      test: [CMD, redis-cli, ping]

volumes:
  postgres:
