version: "2"

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocritic, misspell, nolintlint, revive, unconvert, usestdlibvars, wastedassign]
  settings:
    # A package imports only those above it in the table of docs/architecture.md: each rule keeps one from all above it.
    depguard:
      rules:
        lance:
          files: ["**/{wire,cache,parallel,set,location,mediatype,half,fair,budget}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/lance }]
        sql:
          files: ["**/{wire,cache,parallel,set,location,mediatype,half,fair,budget,lance}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/sql }]
        vector:
          files: ["**/{wire,cache,parallel,set,location,mediatype,half,fair,budget,lance,sql}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/vector }]
        auth:
          files: ["**/{wire,cache,parallel,set,location,mediatype,half,fair,budget,lance,sql,vector}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/auth }]
        ipcguard:
          files: ["**/{wire,cache,parallel,set,location,mediatype,half,fair,budget,lance,sql,vector,auth}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/ipcguard }]
        blobstore:
          files: ["**/{wire,cache,parallel,set,location,mediatype,half,fair,budget,lance,sql,vector,auth,ipcguard}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/blobstore }]
        external:
          files: ["**/{wire,cache,parallel,set,location,mediatype,half,fair,budget,lance,sql,vector,auth,ipcguard,blobstore}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/external }]
        folder:
          files: ["**/{wire,cache,parallel,set,location,mediatype,half,fair,budget,lance,sql,vector,auth,ipcguard,blobstore,external}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/folder }]
        history:
          files: ["**/{wire,cache,parallel,set,location,mediatype,half,fair,budget,lance,sql,vector,auth,ipcguard,blobstore,external,folder}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/history }]
        draft:
          files: ["**/{wire,cache,parallel,set,location,mediatype,half,fair,budget,lance,sql,vector,auth,ipcguard,blobstore,external,folder,history}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/draft }]
        ticket:
          files: ["**/{wire,cache,parallel,set,location,mediatype,half,fair,budget,lance,sql,vector,auth,ipcguard,blobstore,external,folder,history,draft}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/ticket }]
        index:
          files: ["$all", "!**/{index,scan,ingest,commit,mutate,gc,verify,diff,dataset,upkeep,thumbnail,links,query,actions,flightserver,web,server,cmd,committest}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/index }]
        scan:
          files: ["$all", "!**/{scan,ingest,commit,mutate,gc,verify,diff,dataset,upkeep,thumbnail,links,query,actions,flightserver,web,server,cmd,committest}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/scan }]
        ingest:
          files: ["$all", "!**/{ingest,commit,mutate,gc,verify,diff,dataset,upkeep,thumbnail,links,query,actions,flightserver,web,server,cmd,committest}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/ingest }]
        commit:
          files: ["$all", "!**/{commit,mutate,gc,verify,diff,dataset,upkeep,thumbnail,links,query,actions,flightserver,web,server,cmd,committest}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/commit }]
        mutate:
          files: ["$all", "!**/{mutate,gc,verify,diff,dataset,upkeep,thumbnail,links,query,actions,flightserver,web,server,cmd,committest}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/mutate }]
        gc:
          files: ["$all", "!**/{gc,verify,diff,dataset,upkeep,thumbnail,links,query,actions,flightserver,web,server,cmd,committest}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/gc }]
        verify:
          files: ["$all", "!**/{verify,diff,dataset,upkeep,thumbnail,links,query,actions,flightserver,web,server,cmd,committest}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/verify }]
        diff:
          files: ["$all", "!**/{diff,dataset,upkeep,thumbnail,links,query,actions,flightserver,web,server,cmd,committest}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/diff }]
        dataset:
          files: ["$all", "!**/{dataset,upkeep,thumbnail,links,query,actions,flightserver,web,server,cmd,committest}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/dataset }]
        upkeep:
          files: ["$all", "!**/{upkeep,thumbnail,links,query,actions,flightserver,web,server,cmd,committest}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/upkeep }]
        thumbnail:
          files: ["$all", "!**/{thumbnail,links,query,actions,flightserver,web,server,cmd,committest}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/thumbnail }]
        links:
          files: ["$all", "!**/{links,query,actions,flightserver,web,server,cmd,committest}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/links }]
        query:
          files: ["$all", "!**/{query,actions,flightserver,web,server,cmd,committest}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/query }]
        actions:
          files: ["$all", "!**/{actions,flightserver,web,server,cmd,committest}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/actions }]
        flightserver:
          files: ["$all", "!**/{flightserver,web,server,cmd,committest}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/flightserver }]
        web:
          files: ["$all", "!**/{web,server,cmd,committest}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/web }]
        server:
          files: ["$all", "!**/{server,cmd,committest}/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/internal/server }]
        no-io:
          files: ["**/{ticket,lance,sql,vector}/**", "!$test"]
          deny:
            - pkg: github.com/lance-flight/lance-flight/blobstore
            - pkg: github.com/lance-flight/lance-flight/internal/budget
            - pkg: github.com/lance-flight/lance-flight/internal/external
            - pkg: github.com/lance-flight/lance-flight/internal/folder
            - pkg: github.com/lance-flight/lance-flight/internal/history
            - pkg: github.com/lance-flight/lance-flight/internal/draft
        cloud:
          files: ["$all", "!**/cmd/**", "!$test"]
          deny: [{ pkg: github.com/lance-flight/lance-flight/blobstore/cloud }]
        client:
          files: ["**/client/**", "!$test"]
          list-mode: lax
          allow: [github.com/lance-flight/lance-flight/wire]
          deny: [{ pkg: github.com/lance-flight/lance-flight }]
    staticcheck:
      dot-import-whitelist: [github.com/lance-flight/lance-flight/internal/committest]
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
