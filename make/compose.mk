# The compose file is checked by docker-compose, which needs no Docker engine for that.
COMPOSE_VERSION := 5.5.1

.tools/bin/docker-compose:
	@mkdir -p $(@D)
	@if command -v micromamba >/dev/null; then \
		micromamba create --quiet --yes --prefix $(abspath .tools/compose) --channel conda-forge docker-compose=$(COMPOSE_VERSION) && \
		ln -sf ../compose/bin/docker-compose $@; \
	elif docker compose version >/dev/null 2>&1; then \
		printf '#!/bin/sh\nexec docker compose "$$@"\n' >$@ && chmod +x $@; \
	else \
		echo "checking docker-compose.yml needs micromamba or Docker's compose plugin" >&2; exit 1; \
	fi

tools: .tools/bin/docker-compose
