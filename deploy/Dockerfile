# From the root of the repository: docker build -f deploy/Dockerfile -t REGISTRY/tutti:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# The two caches keep the dependencies, downloaded and compiled, for the next build. Cargo goes by files' dates, so
# without `touch` it could take another checkout's Tutti from the cache too.
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    touch src/lib.rs src/main.rs simulator/main.rs && \
    CARGO_PROFILE_RELEASE_STRIP=true cargo install --locked --path . --root /image/usr --no-track && \
    bash deploy/licenses.sh /image/usr/share/licenses/tutti
# The programs need nothing but the C library and GCC's, which are copied to where their loader looks for them.
RUN ldd /image/usr/bin/* | grep -o '/lib[^ ]*' | sort -u | xargs -I {} install -D {} /image{} && \
    install -D -m 644 -t /image/usr/share/licenses/libc6 /usr/share/doc/libc6/copyright /usr/share/common-licenses/LGPL-2.1 && \
    install -D -m 644 -t /image/usr/share/licenses/libgcc-s1 /usr/share/doc/libgcc-s1/copyright /usr/share/common-licenses/GPL-3

FROM scratch
LABEL org.opencontainers.image.title=Tutti org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /image /
USER 65532:65532
ENTRYPOINT ["/usr/bin/tutti"]
