version: "2"
run:
  build-tags: [peers, slurm, mpiexec]
linters:
  default: standard
  enable: [depguard, errorlint, gocritic, gocyclo, misspell, nolintlint, unconvert, unparam, usetesting, wastedassign]
  settings:
    gocritic:
      disable-all: true
      enabled-checks: [ruleguard]
      settings:
        ruleguard:
          failOn: all
          rules: ${config-path}/scripts/lint/rules.go
    gocyclo:
      min-complexity: 30
    # A folder under internal imports only from itself and those before it here. Tests are exempt.
    depguard:
      rules:
        sys:
          list-mode: lax
          files: ["**/internal/sys/**", "!$test"]
          deny: [{pkg: github.com/violin/violin, desc: see docs/architecture.md}]
          allow:
            - github.com/violin/violin/internal/sys
        file:
          list-mode: lax
          files: ["**/internal/file/**", "!$test"]
          deny: [{pkg: github.com/violin/violin, desc: see docs/architecture.md}]
          allow:
            - github.com/violin/violin/internal/sys
            - github.com/violin/violin/internal/file
        compiler:
          list-mode: lax
          files: ["**/internal/compiler/**", "!$test"]
          deny: [{pkg: github.com/violin/violin, desc: see docs/architecture.md}]
          allow:
            - github.com/violin/violin/internal/sys
            - github.com/violin/violin/internal/file
            - github.com/violin/violin/internal/compiler
        backend:
          list-mode: lax
          files: ["**/internal/backend/**", "!$test"]
          deny: [{pkg: github.com/violin/violin, desc: see docs/architecture.md}]
          allow:
            - github.com/violin/violin/internal/sys
            - github.com/violin/violin/internal/file
            - github.com/violin/violin/internal/compiler
            - github.com/violin/violin/internal/backend
        frontend:
          list-mode: lax
          files: ["**/internal/frontend/**", "!$test"]
          deny: [{pkg: github.com/violin/violin, desc: see docs/architecture.md}]
          allow:
            - github.com/violin/violin/internal/sys
            - github.com/violin/violin/internal/file
            - github.com/violin/violin/internal/compiler
            - github.com/violin/violin/internal/backend
            - github.com/violin/violin/internal/frontend
        numeric:
          list-mode: lax
          files: ["**/internal/numeric/**", "!$test"]
          deny: [{pkg: github.com/violin/violin, desc: see docs/architecture.md}]
          allow:
            - github.com/violin/violin/internal/sys
            - github.com/violin/violin/internal/file
            - github.com/violin/violin/internal/compiler
            - github.com/violin/violin/internal/backend
            - github.com/violin/violin/internal/frontend
            - github.com/violin/violin/internal/numeric
        search:
          list-mode: lax
          files: ["**/internal/search/**", "!$test"]
          deny: [{pkg: github.com/violin/violin, desc: see docs/architecture.md}]
          allow:
            - github.com/violin/violin/internal/sys
            - github.com/violin/violin/internal/file
            - github.com/violin/violin/internal/numeric
            - github.com/violin/violin/internal/search
        # These use the engine as a user does. The exceptions are parts of the engine.
        public:
          list-mode: lax
          files:
            - ${config-path}/{nets,violin,cmd,examples,bench,scripts,internal/search,internal/numeric}/**
            - "!${config-path}/internal/numeric/{linear,optim,lanczos}/**"
            - "!$test"
          deny:
            - {pkg: github.com/violin/violin/internal/compiler, desc: use engine and engine/expr}
            - {pkg: github.com/violin/violin/internal/backend, desc: use engine}
            - {pkg: github.com/violin/violin/internal/frontend, desc: use engine}
            - {pkg: github.com/violin/violin/internal/numeric/linear, desc: use engine/curvature}
            - {pkg: github.com/violin/violin/internal/numeric/optim, desc: use engine/trainer}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
