# Untried under a container engine. docs/operations.md says how it is meant to be run.
FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY crates crates
RUN cargo build --release --locked --package pinchhit

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 --home-dir /var/lib/pinchhit pinchhit \
    && install --directory --owner pinchhit --mode 700 /var/lib/pinchhit
COPY --from=build /source/target/release/pinchhit /usr/local/bin/
USER 10001
ENV PINCHHIT_HOME=/var/lib/pinchhit PINCHHIT_CONFIG=/etc/pinchhit/pinchhit.json
VOLUME /var/lib/pinchhit
EXPOSE 7448
HEALTHCHECK --interval=10s CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:7448/readyz"]
ENTRYPOINT ["pinchhit"]
CMD ["serve"]
