# From the root of the repository: docker build -f deploy/Dockerfile -t REGISTRY/tutti:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN CARGO_PROFILE_RELEASE_STRIP=true cargo install --locked --path . --root /image/usr --no-track
# The programs need nothing but the C library, which is copied to where their loader looks for it.
RUN ldd /image/usr/bin/* | grep -o '/lib[^ ]*' | sort -u | xargs -I {} install -D {} /image{}

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENTRYPOINT ["/usr/bin/tutti"]
