# From the top of the repository:
#   docker build --file deploy/docker/Dockerfile --tag grl .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
# With .git, from which Go takes the version.
COPY . .
ARG TARGETOS TARGETARCH
# timetzdata, because policies name time zones and the image has no files for them.
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -tags timetzdata -ldflags '-s -w' -o /out/grl ./services/grl \
    && mkdir -p /writable/data /writable/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/grl /usr/local/bin/grl
COPY --from=build --chown=65532:65532 /writable/ /
USER 65532:65532
WORKDIR /data
ENTRYPOINT ["/usr/local/bin/grl"]
