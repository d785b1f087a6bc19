# From the repository's root: docker build -f deploy/Dockerfile -t shingle .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
ARG TARGETOS TARGETARCH
# Static, as the same file runs Envoy's probe and hook inside Envoy's image. Go takes its version from .git.
RUN --mount=type=bind,target=/src --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags="-s -w" -o /out/shingle ./cmd/shingle
# A new Docker volume takes its owner from the directory that it is mounted on.
RUN mkdir -p /data/pki/ca /data/pki/shard /data/pki/router /data/pki/envoy /data/key /data/envoy /data/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /out/shingle /usr/local/bin/shingle
COPY --from=build --chown=65532:65532 /data /var/lib/shingle
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["shingle"]
