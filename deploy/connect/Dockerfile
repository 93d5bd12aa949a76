# Kafka Connect with Debezium's sources and sink, from the jars that `make test-connect` runs.
FROM maven:3.9.9-eclipse-temurin-17 AS build
WORKDIR /src
COPY . .
RUN for name in connect debezium mysql jdbc avro; do \
        mvn -q -B --global-settings central-only.xml -f $name.pom.xml dependency:copy-dependencies \
            -DincludeScope=runtime -DoutputDirectory=/opt/connect/plugins/$name || exit; \
    done \
    && mv /opt/connect/plugins/connect /opt/connect/libs \
    && javac -cp '/opt/connect/libs/*' -d plugin plugin/KeepNulls.java \
    && jar cf /opt/connect/plugins/avro/own.jar -C plugin .

FROM eclipse-temurin:17-jre
RUN install --directory --owner 10001 /var/lib/connect
COPY --from=build /opt/connect /opt/connect
COPY connect.properties /opt/connect/
USER 10001
WORKDIR /opt/connect
ENV CONNECT_URL=http://127.0.0.1:8083 CONNECT_DATA=/var/lib/connect
ENTRYPOINT ["java", "-Xmx512m", "-cp", "libs/*", "org.apache.kafka.connect.cli.ConnectStandalone", \
    "connect.properties"]
