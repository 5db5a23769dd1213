# From the repository's root: docker build -f deploy/Dockerfile -t keelctl .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY crates crates
COPY deploy/plan-workflow.yml deploy/
RUN cargo build --release --locked --package keelctl --no-default-features

# It has the C library and the CA certificates, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/release/keelctl /usr/local/bin/keelctl
COPY LICENSE /usr/share/doc/keelctl/LICENSE
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
# The archived controller's Deployments mount credentials at /.aws.
ENV HOME=/
# A Deployment of the archived controller passes flags only.
ENTRYPOINT ["/usr/local/bin/keelctl", "controller"]
