# From the repository's root: docker build -f deploy/Dockerfile -t qoscast .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates \
 && rm -r /var/lib/apt/lists/* \
 && install -d -m 700 -o 10001 -g 10001 /data
COPY --from=build /source/target/release/qoscast /usr/local/bin/
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["qoscast"]
CMD ["serve", "--store", "network.sqlite", "--listen", "0.0.0.0:8080"]
