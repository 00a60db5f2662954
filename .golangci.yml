version: "2"
run:
  build-tags: [peers, slurm]
linters:
  default: standard
  enable: [errorlint, gocyclo, misspell, nolintlint, unconvert, unparam, usetesting, wastedassign]
  settings:
    gocyclo:
      min-complexity: 30
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
