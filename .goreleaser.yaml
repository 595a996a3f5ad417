version: 2
project_name: kbench

before:
  hooks:
    - go mod tidy -diff
    - scripts/release-files bin/release

builds:
  - main: ./cmd/kbench
    goos: [linux]
    goarch: [amd64, arm64]
    env:
      - CGO_ENABLED=1 # for NVML
      - CC={{ if eq .Arch "arm64" }}aarch64{{ else }}x86_64{{ end }}-linux-gnu-gcc
    flags: [-trimpath]
    # NVML's functions must be bound lazily, or kbench would not start without a driver.
    ldflags: ["-s -w -X main.stampedVersion=v{{ .Version }} -extldflags=-Wl,-z,lazy"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    files:
      - LICENSE
      - README*
      - docs/*
      - schemas/*.json
      - schemas/openapi.yaml
      - {src: integrations/systemd/kbench.*, dst: systemd, strip_parent: true}
      - {src: bin/release/completions/*, dst: completions, strip_parent: true}
      - {src: bin/release/man/*, dst: man, strip_parent: true}

nfpms:
  - formats: [deb, rpm]
    maintainer: The kbench authors
    description: Decide whether untrusted code is correct and faster than a reference
    license: Apache-2.0
    section: devel
    overrides:
      deb:
        dependencies: [runc, libc6 (>= 2.34), passwd]
        recommends: [gcc, g++, libc6-dev]
      rpm:
        dependencies: [runc, glibc >= 2.34, /usr/sbin/groupadd]
        recommends: [gcc, gcc-c++]
    scripts:
      postinstall: integrations/systemd/postinstall
      preremove: integrations/systemd/preremove
    contents:
      - {src: bin/release/completions/kbench.bash, dst: /usr/share/bash-completion/completions/kbench}
      - {src: bin/release/completions/kbench.fish, dst: /usr/share/fish/vendor_completions.d/kbench.fish}
      - {src: bin/release/completions/kbench.zsh, dst: /usr/share/zsh/vendor-completions/_kbench, packager: deb}
      - {src: bin/release/completions/kbench.zsh, dst: /usr/share/zsh/site-functions/_kbench, packager: rpm}
      - {src: bin/release/man/*.1.gz, dst: /usr/share/man/man1/}
      - {src: schemas/*.json, dst: /usr/share/kbench/schemas/}
      - {src: schemas/openapi.yaml, dst: /usr/share/kbench/schemas/openapi.yaml}
      - {src: integrations/systemd/kbench.service, dst: /usr/lib/systemd/system/kbench.service}
      - {src: integrations/systemd/kbench.sysusers, dst: /usr/lib/sysusers.d/kbench.conf}
      - {src: integrations/haproxy/haproxy.cfg, dst: /usr/share/doc/kbench/examples/haproxy.cfg}
      - {src: LICENSE, dst: /usr/share/doc/kbench/copyright}

checksum:
  name_template: checksums.txt

release:
  draft: true
