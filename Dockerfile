# docs/deployment.md describes the image. BASE only builds it, and needs glibc and apt.
ARG BASE=docker.io/library/debian:bookworm-slim

FROM ${BASE} AS build
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates curl
WORKDIR /opt/opsmith
COPY dev ./
COPY environments/build.yml environments/
RUN ./dev setup build
COPY . .
RUN ./dev build
# The binaries, and each library at the path that they load it from.
RUN mkdir -p /image/usr/bin \
    && cp build/bin/opsmith build/bin/opsmith-server /image/usr/bin/ \
    && ldd /image/usr/bin/* build/lib/*.so | grep -o '/[^ ]* (' | tr -d ' (' | sort -u \
      | xargs cp --dereference --parents --target-directory=/image \
        /etc/ssl/certs/ca-certificates.crt /opt/opsmith/build/lib/*.so

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENV PATH=/usr/bin \
    OPSMITH_SERVER_LISTEN=0.0.0.0:50051 \
    OPSMITH_SERVER_HEALTH_LISTEN=127.0.0.1:50052
EXPOSE 50051
HEALTHCHECK --interval=10s --timeout=5s CMD ["opsmith", "health", "--server", "127.0.0.1:50052"]
ENTRYPOINT ["opsmith-server"]
