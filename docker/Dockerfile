# From the repository's root: docker build --file docker/Dockerfile --tag ondol .
FROM node:22-bookworm-slim AS node

FROM python:3.11-slim-bookworm AS build
COPY --from=node /usr/local/bin/node /usr/local/bin/
COPY --from=node /usr/local/lib/node_modules/npm /usr/local/lib/node_modules/npm
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm && python -m venv /opt/ondol
WORKDIR /source
COPY requirements/server.txt requirements/
RUN /opt/ondol/bin/pip install --no-cache-dir --no-deps --require-hashes --requirement requirements/server.txt
COPY . .
RUN /opt/ondol/bin/pip install --no-cache-dir --no-deps --no-build-isolation .

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --no-create-home ondol && install -d -m 700 -o ondol /data
COPY --from=build /opt/ondol /opt/ondol
ENV PATH=/opt/ondol/bin:$PATH ONDOL_HOME=/data ONDOL_LOG_FORMAT=json
USER 10001
VOLUME /data
EXPOSE 8000
CMD ["ondol-server", "serve", "--host", "0.0.0.0"]
