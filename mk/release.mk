# Releases, and the checks that are too slow for `make test`.
.PHONY: extras lint-integrations snapshot release test-html test-slurm test-release screenshot

lint: lint-integrations
e2e: extras

extras: go
	@$(AS_USER) scripts/install-extras test

lint-integrations: extras
	$(AS_USER) scripts/lint-integrations

snapshot: go ## Build the archives and packages of a release into dist/
	@$(AS_USER) scripts/install-extras release
	$(AS_USER) bin/extras/bin/goreleaser release --snapshot --clean

release: go ## Build the tagged commit, and upload it as a draft release (needs GITHUB_TOKEN)
	@scripts/install-extras release
	bin/extras/bin/goreleaser release --clean

test-release: snapshot ## Check a snapshot, and run kbench from its .deb and from go install
	@$(SUDO) scripts/install run
	$(AS_USER) test/release/run

test-slurm: build ## Run the job-array scripts on a private one-node Slurm
	@$(SUDO) scripts/install run
	@$(AS_USER) scripts/install-extras slurm
	$(AS_ROOT) test/slurm/run

test-html: build ## Drive the HTML report in headless Chromium
	@$(AS_USER) scripts/install-extras html
	$(AS_USER) env NODE_PATH=bin/extras/node_modules SCREENSHOT=$(SCREENSHOT) node --test test/browser/report.test.js

screenshot: ## Redraw docs/report.png
	@$(MAKE) --no-print-directory test-html SCREENSHOT=docs/report.png
