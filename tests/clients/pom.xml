<?xml version="1.0" encoding="UTF-8"?>
<!-- Builds nothing: install.sh has Maven copy these jars, and all that they need, for the tests to run. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>penstock</groupId>
  <artifactId>test-clients</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <!-- The Java client and the command-line tools. -->
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka-tools</artifactId>
      <version>4.4.0</version>
    </dependency>
    <!-- Sends the clients' warnings to standard error. -->
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
      </plugin>
    </plugins>
  </build>
</project>
