# From the top of the repository:
#   docker build --file deploy/docker/Dockerfile --tag grl .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
# With .git, from which Go takes the version.
COPY . .
ARG TARGETOS TARGETARCH
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS="$TARGETOS" GOARCH="$TARGETARCH" \
    go build -trimpath -ldflags '-s -w' -o /out/grl ./services/grl \
    && mkdir -p /writable/data /writable/tmp \
    && chmod 1777 /writable/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/grl /usr/local/bin/grl
# A new named volume takes its owner from the folder that it covers.
COPY --from=build --chown=65532:65532 /writable/ /
# A number, because Kubernetes cannot tell from a name that it is not root.
USER 65532:65532
WORKDIR /data
ENTRYPOINT ["/usr/local/bin/grl"]
