<?xml version="1.0" encoding="UTF-8"?>
<!-- Resolves Debezium's MySQL connector. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>stream-fusion</groupId>
  <artifactId>mysql</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <properties>
    <!-- Connect has these itself, and a second copy in a plugin breaks it. -->
    <excludeArtifactIds>kafka-clients,connect-api,slf4j-api,jakarta.ws.rs-api,lz4-java,snappy-java,zstd-jni</excludeArtifactIds>
  </properties>
  <dependencies>
    <dependency>
      <groupId>io.debezium</groupId>
      <artifactId>debezium-connector-mysql</artifactId>
      <version>3.7.1.Final</version>
      <exclusions>
        <exclusion>
          <groupId>org.apache.kafka</groupId>
          <artifactId>*</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
  </dependencies>
</project>
