# From the repository's root: docker build -f deploy/Dockerfile -t levelset .
ARG BUILD_BASE=rust:1.95-bookworm
ARG RUN_BASE=debian:bookworm-slim

FROM ${BUILD_BASE} AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin levelset && install -s target/release/levelset /usr/local/bin/levelset

FROM ${RUN_BASE}
# The slim base has no root certificates, and the cloud stores need them.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /usr/local/bin/levelset /usr/local/bin/levelset
USER 65532:65532
WORKDIR /tmp
EXPOSE 7400
ENTRYPOINT ["levelset"]
