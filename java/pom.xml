<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>io.lanceflight</groupId>
  <artifactId>lance-flight-parent</artifactId>
  <version>0.1.0</version>
  <packaging>pom</packaging>
  <name>lance-flight for the JVM</name>

  <modules>
    <module>client</module>
    <module>spark</module>
  </modules>

  <profiles>
    <profile>
      <!-- Trino's own classes need Java 25. -->
      <id>trino</id>
      <activation>
        <jdk>[25,)</jdk>
      </activation>
      <modules>
        <module>trino</module>
      </modules>
    </profile>
  </profiles>

  <properties>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <maven.compiler.release>17</maven.compiler.release>
    <arrow.version>19.0.0</arrow.version>
    <!-- The server that tests start; `make build` puts it here. -->
    <lanceflight.binary>${project.basedir}/../../bin/lance-flight</lanceflight.binary>
    <test.jvm.flags>--add-opens=java.base/java.nio=ALL-UNNAMED -Dio.netty.noUnsafe=false -XX:TieredStopAtLevel=1 -XX:+UseSerialGC</test.jvm.flags>
  </properties>

  <dependencyManagement>
    <dependencies>
      <!-- flight-core alone resolves a mix of Netty 4.1 and 4.2. -->
      <dependency>
        <groupId>io.netty</groupId>
        <artifactId>netty-bom</artifactId>
        <version>4.2.13.Final</version>
        <type>pom</type>
        <scope>import</scope>
      </dependency>
      <dependency>
        <groupId>org.junit</groupId>
        <artifactId>junit-bom</artifactId>
        <version>6.1.3</version>
        <type>pom</type>
        <scope>import</scope>
      </dependency>
    </dependencies>
  </dependencyManagement>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-resources-plugin</artifactId>
        <version>3.3.1</version>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.14.1</version>
        <configuration>
          <proc>none</proc>
          <compilerArgs>
            <!-- The two left out report only on other people's jars. -->
            <arg>-Xlint:all,-classfile,-path</arg>
            <arg>-Werror</arg>
          </compilerArgs>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>3.6.1</version>
        <configuration>
          <argLine>${test.jvm.flags}</argLine>
          <systemPropertyVariables>
            <lanceflight.binary>${lanceflight.binary}</lanceflight.binary>
          </systemPropertyVariables>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <version>3.4.2</version>
      </plugin>
      <plugin>
        <artifactId>maven-install-plugin</artifactId>
        <version>3.1.4</version>
      </plugin>
    </plugins>
  </build>
</project>
