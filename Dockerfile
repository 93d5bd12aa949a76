FROM python:3.11.14-slim-bookworm AS base
ENV PATH=/opt/venv/bin:$PATH

FROM base AS build
WORKDIR /src
COPY pyproject.toml requirements.lock README.md ./
COPY stream_fusion stream_fusion
RUN python -m venv /opt/venv && pip install --no-cache-dir --constraint requirements.lock '.[registry]'

FROM base
RUN useradd --uid 10001 --user-group --no-create-home fusion \
    && install --directory --owner fusion --group fusion /var/lib/stream-fusion
COPY --from=build /opt/venv /opt/venv
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
ENV STREAM_FUSION_HOST=0.0.0.0 STREAM_FUSION_DATA_DIR=/var/lib/stream-fusion
VOLUME /var/lib/stream-fusion
EXPOSE 6066
HEALTHCHECK --interval=15s --timeout=10s --start-period=30s CMD no_proxy='*' python -c \
    "import urllib.request as r; r.urlopen('http://127.0.0.1:${STREAM_FUSION_PORT:-6066}/live')"
ENTRYPOINT ["stream-fusion"]
CMD ["worker"]
