# The Spark connector, and the two PySpark releases that test it.
SPARK_VERSIONS := 4.3.0 3.5.10
SPARK_STAMPS := $(SPARK_VERSIONS:%=.tools/spark/%/.installed)
SPARK_JAR := java/spark/target/lance-flight-spark-0.1.0.jar

.PHONY: spark
tools: $(SPARK_STAMPS)
test-integration: $(SPARK_JAR)

spark: $(SPARK_JAR) ## Build the Spark connector's jar

.tools/spark/%/.installed: | $(VENV_STAMP)
	rm -rf $(@D)
	$(VENV)/bin/pip install --quiet --no-compile --target $(@D) pyspark==$*
	touch $@

$(SPARK_JAR): java/pom.xml $(wildcard java/client/pom.xml java/spark/pom.xml) $(shell find java/client/src/main java/spark/src/main -type f)
	$(MAVEN) --quiet --projects spark --also-make -Dmaven.test.skip package
	touch $@
