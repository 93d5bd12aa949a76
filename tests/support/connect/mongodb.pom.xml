<?xml version="1.0" encoding="UTF-8"?>
<!-- Resolves Debezium's MongoDB connector. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>stream-fusion</groupId>
  <artifactId>mongodb</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <properties>
    <!-- Connect has these itself, and a second copy in a plugin breaks it. -->
    <excludeArtifactIds>kafka-clients,connect-api,slf4j-api,jakarta.ws.rs-api,lz4-java,snappy-java,zstd-jni</excludeArtifactIds>
  </properties>
  <dependencies>
    <dependency>
      <groupId>io.debezium</groupId>
      <artifactId>debezium-connector-mongodb</artifactId>
      <version>3.3.1.Final</version>
    </dependency>
  </dependencies>
</project>
