# The dataset browser: its linter, its picture, and the Chromium that its tests drive.

BIOME_VERSION := 2.6.11
BIOME := .tools/browser/node_modules/.bin/biome
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: chromium lint-browser picture
tools: chromium $(BIOME)
lint: lint-browser

# Set CHROMIUM to use a browser that goes by another name.
chromium:
	@command -v "$${CHROMIUM:-chromium}" >/dev/null || { \
		$(AS_ROOT) apt-get update -qq && \
		$(AS_ROOT) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core; }

$(BIOME):
	mkdir -p .tools/browser
	npm install --prefix .tools/browser --ignore-scripts --no-audit --no-fund --loglevel=error @biomejs/biome@$(BIOME_VERSION)

lint-browser: $(BIOME) ## Lint the dataset browser's JavaScript and CSS
	cd internal/web && $(CURDIR)/$(BIOME) check --error-on-warnings

picture: build chromium $(VENV_STAMP) ## Take the README's picture of the dataset browser
	$(VENV)/bin/python docs/images/browser.py bin/lance-flight
