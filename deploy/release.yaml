# For GoReleaser; run it with task release. Go stamps the version from the Git tag.
version: 2
project_name: grl
dist: bin/release

builds:
  - main: ./services/grl
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    flags: [-trimpath, -buildvcs=true] # whatever GOFLAGS says, or there is no version
    ldflags: [-s -w]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    files: [README.md]

checksum:
  name_template: checksums.txt

# Nothing is published.
release: {disable: true}
changelog: {disable: true}
