.PHONY: test-memory fuzz soak

FUZZ_TIME ?= 2m

test-memory: tools ## Run the memory tests at the usual size and at ten times it (13 GiB of disk, and over an hour)
	FULL_SIZE=1 $(PYTEST) integration/test_memory.py integration/test_memory_requests.py \
		integration/test_wide_tables.py --capture no --timeout 1800

fuzz: ## Fuzz the Arrow guard, the FlightData parser and the JSON requests, each for FUZZ_TIME
	go test ./internal/ipcguard -run '^$$' -fuzz FuzzReader -fuzztime $(FUZZ_TIME)
	go test ./flightserver -run '^$$' -fuzz FuzzFlightData -fuzztime $(FUZZ_TIME)
	go test ./internal/server -run '^$$' -fuzz FuzzRequests -fuzztime $(FUZZ_TIME)

soak: tools ## Run the ten-minute mixed load
	$(VENV)/bin/python bench/soak.py
