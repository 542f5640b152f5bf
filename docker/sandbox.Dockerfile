# The default sandbox. An image of your own needs only bash and python3; see docs/reference/sandbox.md.
ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE}

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        bash ca-certificates curl git jq make patch procps python3 python3-pip python3-venv \
        ripgrep \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb \
    && rm -f /usr/lib/python3*/EXTERNALLY-MANAGED \
    && ln -sf python3 /usr/bin/python \
    && useradd --uid 1000 --non-unique --home-dir /home/agent --shell /bin/bash agent \
    && git config --system user.name Agent

ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/home/agent/.local/bin
USER 1000
WORKDIR /workspace
CMD ["bash"]
