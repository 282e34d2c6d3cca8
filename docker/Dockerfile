FROM debian:trixie-slim AS base
# Versions are not pinned, because Debian removes a package's old version with each security update.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap ca-certificates curl git python3 python3-pip tini tmux \
    && rm -rf /var/lib/apt/lists/*

FROM base AS build
ENV UV_PROJECT_ENVIRONMENT=/opt/cardloop UV_PYTHON=/usr/bin/python3 UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
RUN pip install --no-cache-dir --target /opt/uv uv==0.13.15
WORKDIR /src
ARG EXTRAS="mcp"
# The dependencies get a layer of their own, which a change to the source does not rebuild.
COPY pyproject.toml uv.lock ./
# hadolint ignore=SC2046
RUN /opt/uv/bin/uv sync --frozen --no-dev --no-install-project $(for name in $EXTRAS; do echo "--extra=$name"; done)
COPY . .
RUN /opt/uv/bin/uv sync --frozen --no-dev --no-editable --inexact

FROM base
RUN useradd --uid 10001 --user-group --no-log-init cardloop \
    && install -d -o cardloop -g cardloop -m 700 /home/cardloop
COPY --from=build /opt/cardloop /opt/cardloop
ENV PATH=/opt/cardloop/bin:$PATH LANG=C.UTF-8 PYTHONUNBUFFERED=1
USER 10001:10001
# Configuration, secrets, database and downloaded models all live under the home folder.
WORKDIR /home/cardloop
VOLUME /home/cardloop
HEALTHCHECK --interval=30s --timeout=20s --start-period=60s CMD ["cardloop", "health"]
# tini reaps the tmux server and whatever else a job leaves behind.
ENTRYPOINT ["tini", "--", "cardloop"]
CMD ["run"]
