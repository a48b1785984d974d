# The Trino plugin. It needs a JDK 25: TRINO_JAVA_HOME, one that is installed, or else one from conda-forge.
OWN_JDK_25 := $(CURDIR)/.tools/jdk-25/lib/jvm
JDK_RELEASE_FILES := $(wildcard $(addsuffix /release,$(JAVA_HOME) /usr/lib/jvm/* /Library/Java/JavaVirtualMachines/*/Contents/Home))
INSTALLED_JDK_25 := $(patsubst %/release,%,$(shell grep -l '^JAVA_VERSION="25[."]' /dev/null $(JDK_RELEASE_FILES)))
TRINO_JAVA_HOME ?= $(firstword $(patsubst %/bin/javac,%,$(wildcard $(INSTALLED_JDK_25:=/bin/javac))) $(OWN_JDK_25))
TRINO_MAVEN = JAVA_HOME=$(TRINO_JAVA_HOME) $(MAVEN) --projects trino
TRINO_PLUGIN := java/trino/target/plugin
TRINO_STAMP := java/trino/target/.packaged

.PHONY: trino test-trino trino-java-home
tools: $(TRINO_JAVA_HOME)/bin/javac
test-integration: test-trino

$(OWN_JDK_25)/bin/javac:
	@command -v micromamba >/dev/null || { echo 'Set TRINO_JAVA_HOME to a JDK 25, or install micromamba.' >&2; exit 1; }
	micromamba create --yes --quiet --prefix $(CURDIR)/.tools/jdk-25 --channel conda-forge 'openjdk=25'

trino: $(TRINO_STAMP) ## Build the Trino plugin, in java/trino/target/plugin/lance-flight

# The folder is made anew, since Trino loads every jar in it.
$(TRINO_STAMP): $(wildcard java/pom.xml java/*/pom.xml) $(shell find java/client/src/main java/trino/src -type f) | $(TRINO_JAVA_HOME)/bin/javac
	rm -rf $(TRINO_PLUGIN)
	$(MAVEN) --quiet --projects client --also-make -DskipTests install
	$(TRINO_MAVEN) --quiet -DskipTests package
	touch $@

test-trino: test-java $(TRINO_JAVA_HOME)/bin/javac ## Build the Trino plugin and test it with the query runner
	rm -rf $(TRINO_PLUGIN) $(TRINO_STAMP)
	$(TRINO_MAVEN) package
	touch $(TRINO_STAMP)

# The black-box tests start their server with this Java.
trino-java-home:
	@echo $(TRINO_JAVA_HOME)
