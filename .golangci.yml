version: "2"

run:
  build-tags: [postgres, soak]

linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, misspell, nolintlint, unconvert, unparam, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    # The layering of docs/architecture.md.
    depguard:
      rules:
        leaves:
          files: ["**/mounts/*.go", "**/content/*.go", "**/audit/*.go", "**/control/*.go", "!$test"]
          list-mode: lax
          allow: [vendofs/fault, vendofs/internal/disk]
          deny: [{pkg: vendofs/, desc: this package stands alone}]
        rowstore:
          files: ["**/rowstore/**", "!$test"]
          list-mode: lax
          allow: [vendofs/fault, vendofs/internal/disk, vendofs/mounts, vendofs/content, vendofs/rowstore]
          deny: [{pkg: vendofs/, desc: rowstore builds on mounts and content}]
        history:
          files: ["**/history/*.go", "!$test"]
          list-mode: lax
          allow: [vendofs/fault, vendofs/internal/disk, vendofs/content]
          deny: [{pkg: vendofs/, desc: history builds on content}]
        staging:
          files: ["**/staging/*.go", "!$test"]
          list-mode: lax
          allow:
            [vendofs/fault, vendofs/internal/disk, vendofs/internal/ignore, vendofs/internal/text, vendofs/mounts,
             vendofs/content, vendofs/rowstore$]
          deny: [{pkg: vendofs/, desc: "staging builds on mounts, content and rowstore"}]
        fusefs:
          files: ["**/fusefs/*.go", "!$test"]
          list-mode: lax
          allow: [vendofs/fault, vendofs/staging]
          deny: [{pkg: vendofs/, desc: fusefs only translates for staging}]
        clients:
          files: ["**/cmd/vendofs/*.go", "**/internal/mcp/*.go", "**/internal/hook/*.go", "!$test"]
          list-mode: lax
          deny:
            - {pkg: vendofs/staging, desc: talk to the daemon through control}
            - {pkg: vendofs/rowstore, desc: talk to the daemon through control}
            - {pkg: vendofs/history, desc: talk to the daemon through control}
            - {pkg: vendofs/content, desc: talk to the daemon through control}
        kernel:
          files: ["$all", "!**/fusefs/*.go", "!**/integration/**"]
          list-mode: lax
          deny: [{pkg: github.com/hanwen/go-fuse, desc: only fusefs knows the kernel's protocol}]

formatters:
  enable: [gofmt]
