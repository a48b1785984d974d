version: "2"

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocritic, misspell, nolintlint, revive, unconvert, usestdlibvars, wastedassign]
  settings:
    # A package imports only those above it in the table of docs/architecture.md: each rule keeps one from all above it.
    depguard:
      rules:
        lance:
          files: ["**/{wire,internal/cache,internal/parallel}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/lance }]
        sql:
          files: ["**/{wire,internal/cache,internal/parallel,internal/lance}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/sql }]
        auth:
          files: ["**/{wire,internal/cache,internal/parallel,internal/lance,internal/sql}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/auth }]
        ipcguard:
          files: ["**/{wire,internal/cache,internal/parallel,internal/lance,internal/sql,internal/auth}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/ipcguard }]
        blobstore:
          files: ["**/{wire,internal/cache,internal/parallel,internal/lance,internal/sql,internal/auth,internal/ipcguard}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/blobstore }]
        ticket:
          files: ["**/{wire,internal/cache,internal/parallel,internal/lance,internal/sql,internal/auth,internal/ipcguard,blobstore}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/ticket }]
        commit:
          files: ["**/{wire,internal/cache,internal/parallel,internal/lance,internal/sql,internal/auth,internal/ipcguard,blobstore,ticket}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/commit }]
        ingest:
          files: ["**/{wire,internal/cache,internal/parallel,internal/lance,internal/sql,internal/auth,internal/ipcguard,blobstore,ticket,commit}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/ingest }]
        scan:
          files: ["**/{wire,internal/cache,internal/parallel,internal/lance,internal/sql,internal/auth,internal/ipcguard,blobstore,ticket,commit,internal/ingest}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/scan }]
        dataset:
          files: ["**/{wire,internal/cache,internal/parallel,internal/lance,internal/sql,internal/auth,internal/ipcguard,blobstore,ticket,commit,internal/ingest,internal/scan}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/dataset }]
        actions:
          files: ["**/{wire,internal/cache,internal/parallel,internal/lance,internal/sql,internal/auth,internal/ipcguard,blobstore,ticket,commit,internal/ingest,internal/scan,internal/dataset}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/actions }]
        query:
          files: ["**/{wire,internal/cache,internal/parallel,internal/lance,internal/sql,internal/auth,internal/ipcguard,blobstore,ticket,commit,internal/ingest,internal/scan,internal/dataset,actions}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/query }]
        flightserver:
          files: ["**/{wire,internal/cache,internal/parallel,internal/lance,internal/sql,internal/auth,internal/ipcguard,blobstore,ticket,commit,internal/ingest,internal/scan,internal/dataset,actions,internal/query}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/flightserver }]
        web:
          files: ["**/{wire,internal/cache,internal/parallel,internal/lance,internal/sql,internal/auth,internal/ipcguard,blobstore,ticket,commit,internal/ingest,internal/scan,internal/dataset,actions,internal/query,flightserver}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/web }]
        server:
          files: ["**/{wire,internal/cache,internal/parallel,internal/lance,internal/sql,internal/auth,internal/ipcguard,blobstore,ticket,commit,internal/ingest,internal/scan,internal/dataset,actions,internal/query,flightserver,internal/web}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/server }]
        cloud:
          files: ["$all", "!**/cmd/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/blobstore/cloud }]
        client:
          files: ["**/client/**", "!$test"]
          list-mode: lax
          allow: [github.com/lance-flight/lance-flight/wire]
          deny: [{ pkg: github.com/lance-flight/lance-flight }]
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,testing.TB" }]
        - name: error-naming
        - name: error-return
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-naming
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/lance-flight/lance-flight]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
