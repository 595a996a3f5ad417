version: "2"
linters:
  default: standard
  enable: [errorlint, misspell, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    errcheck:
      # Where a close can lose data, it is checked all the same.
      exclude-functions: [(io.Closer).Close, (*os.File).Close, (*net.UnixListener).Close, (*net.conn).Close, (*debug/elf.File).Close, (net.Listener).Close, os.RemoveAll]
    revive:
      rules:
        - name: exported
          arguments: [disableChecksOnMethods, disableStutteringCheck]
        - name: package-comments
        - name: context-as-argument
        - name: error-strings
        - name: indent-error-flow
        - name: unreachable-code
        - name: unused-parameter
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
