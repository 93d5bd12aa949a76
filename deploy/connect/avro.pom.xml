<?xml version="1.0" encoding="UTF-8"?>
<!-- Resolves Apicurio's Avro converter. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>stream-fusion</groupId>
  <artifactId>avro</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <properties>
    <!-- Connect has these itself, and a second copy in a plugin breaks it. -->
    <excludeArtifactIds>kafka-clients,connect-api,slf4j-api,jakarta.ws.rs-api,lz4-java,snappy-java,zstd-jni,connect-json</excludeArtifactIds>
  </properties>
  <dependencies>
    <dependency>
      <groupId>io.apicurio</groupId>
      <artifactId>apicurio-registry-utils-converter</artifactId>
      <version>2.6.13.Final</version>
    </dependency>
  </dependencies>
</project>
