# Build from the root of the checkout. BASE is an Ubuntu image with Python 3.11 or later, PyTorch for
# your accelerator and the EFA libraries, such as one of AWS's Deep Learning Containers for training.
ARG BASE
FROM ${BASE}

# KubeRay's health probes may call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md /src/
COPY autotune /src/autotune
COPY benchmarks /src/benchmarks
COPY configs /src/configs
COPY search_spaces /src/search_spaces
COPY serve_apps /src/serve_apps
# `xgboost` brings an NCCL of its own, which can overwrite the files of PyTorch's. Its CPU build brings none.
RUN python3 -c 'import tomllib; print(*tomllib.load(open("/src/pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' \
        | sed 's/^xgboost/xgboost-cpu/' > /src/requirements.txt \
    && python3 -m pip install --no-cache-dir --requirement /src/requirements.txt \
    && python3 -m pip install --no-cache-dir --no-deps /src \
    && rm -rf /src

ENTRYPOINT []
