version: "2"

run:
  build-tags: [e2e]

linters:
  default: standard
  # Only linters whose findings are faults. Style is left to gofmt and review.
  enable:
    - bodyclose
    - durationcheck
    - errorlint
    - makezero
    - nilnesserr
    - nolintlint
    - rowserrcheck
    - sqlclosecheck
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    # Errors from Close, Flush and printing.
    presets: [std-error-handling]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
