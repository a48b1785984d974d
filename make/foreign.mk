# Longer runs of the tests that hold our reader and writer against Lance's.

FUZZ_TIME ?= 2m

.PHONY: stress-foreign fuzz-lance

stress-foreign: tools ## Compare with pylance on 2,000 random histories and tables
	FOREIGN_SEEDS=0:2000 $(PYTEST) integration/test_foreign_random.py --numprocesses 2

fuzz-lance: ## Fuzz the parsers of Lance's files, each for FUZZ_TIME
	for target in Manifest RowIDs Deletions; do go test ./internal/lance -run '^$$' -fuzz "^Fuzz$$target$$" -fuzztime $(FUZZ_TIME); done
	for target in Footer Pages; do go test ./internal/lance/datafile -run '^$$' -fuzz "^Fuzz$$target$$" -fuzztime $(FUZZ_TIME); done
	go test ./internal/lance/encoding/jsonb -run '^$$' -fuzz . -fuzztime $(FUZZ_TIME)
