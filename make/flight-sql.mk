# The JDBC driver that the Flight SQL tests run, and the SQL fuzzers.

JDBC_DRIVER_VERSION := 18.3.0
JDBC_DRIVER := .tools/jars/flight-sql-jdbc-driver-$(JDBC_DRIVER_VERSION).jar

.PHONY: fuzz-sql
tools: $(JDBC_DRIVER)

$(JDBC_DRIVER):
	mkdir -p $(@D)
	cd $(@D) && mvn --quiet --batch-mode org.apache.maven.plugins:maven-dependency-plugin:2.8:copy \
		-Dartifact=org.apache.arrow:flight-sql-jdbc-driver:$(JDBC_DRIVER_VERSION) -DoutputDirectory=.

fuzz-sql: tools ## Fuzz the SQL parser and evaluator, and compare many more filters with pylance
	go test ./internal/sql -run '^$$' -fuzz FuzzFilter -fuzztime 2m
	go test ./internal/sql -run '^$$' -fuzz FuzzSelect -fuzztime 2m
	FILTER_SEEDS=200 $(PYTEST) integration/test_filter_differential.py
