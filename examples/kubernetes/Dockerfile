# From the top of memspy's source: docker build -f examples/kubernetes/Dockerfile -t memspy:0.1.0 .
FROM debian:bookworm AS build
COPY . /source
RUN cd /source && scripts/setup --build && make -j4 deb BUILD=/build

FROM debian:bookworm-slim
COPY --from=build /build/memspy_*.deb /tmp/
RUN apt-get update && apt-get install -y /tmp/memspy_*.deb procps && \
    rm -r /tmp/memspy_*.deb /var/lib/apt/lists
COPY examples/kubernetes/sidecar /usr/local/bin/memspy-sidecar
ENTRYPOINT ["memspy-sidecar"]
