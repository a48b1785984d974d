# The Java client. It is installed into the local Maven repository, from where the black-box tests use it.
MAVEN := mvn --batch-mode --no-transfer-progress --file java/pom.xml
JAVA_FORMAT_VERSION := 1.28.0
JAVA_FORMAT_JAR := .tools/java/google-java-format-$(JAVA_FORMAT_VERSION)-all-deps.jar
JAVA_FORMAT := java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -jar $(JAVA_FORMAT_JAR)
JAVA_SOURCES = $(shell find java integration -name '*.java' -not -path '*/target/*')

.PHONY: lint-java format-java test-java
tools: $(JAVA_FORMAT_JAR)
lint: lint-java
format: format-java
test-integration: test-java

$(JAVA_FORMAT_JAR):
	$(MAVEN) --quiet --non-recursive org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy -DoutputDirectory=$(abspath $(@D)) \
		-Dartifact=com.google.googlejavaformat:google-java-format:$(JAVA_FORMAT_VERSION):jar:all-deps

# javac -Xlint runs as part of every build.
lint-java: $(JAVA_FORMAT_JAR)
	@$(JAVA_FORMAT) --dry-run --set-exit-if-changed $(JAVA_SOURCES)

format-java: $(JAVA_FORMAT_JAR)
	@$(JAVA_FORMAT) --replace $(JAVA_SOURCES)

test-java: build ## Test the Java client, and install it into the local Maven repository
	$(MAVEN) --projects client --also-make install
