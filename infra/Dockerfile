# A worker. From the repository's root:
#   docker build -f infra/Dockerfile -t pctl .
#   docker build -f infra/Dockerfile -t pctl-gpu --build-arg DEVICE=gpu .
# torch's wheels carry CUDA, so a GPU host needs only NVIDIA's driver and container toolkit.
FROM python:3.12-slim-bookworm

ARG DEVICE=cpu
ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1

# On a GPU, Triton compiles its kernels' launchers at run time.
RUN case "$DEVICE" in \
        cpu) compiler="" ;; \
        gpu) compiler="gcc libc6-dev" ;; \
        *) echo "DEVICE must be cpu or gpu." >&2; exit 1 ;; \
    esac \
    && apt-get update \
    && apt-get install --yes --no-install-recommends wordnet-base $compiler \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/pctl
COPY constraints.txt .
RUN if [ "$DEVICE" = cpu ]; then \
        pip install --constraint constraints.txt --no-deps --index-url https://download.pytorch.org/whl/cpu torch; \
    fi \
    && pip install --constraint constraints.txt torch

COPY . .
RUN pip install --constraint constraints.txt .

# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --create-home --uid 10001 pctl && install -d -o pctl -g pctl /home/pctl/.cache
USER pctl
WORKDIR /home/pctl
ENTRYPOINT ["pctl"]
CMD ["worker"]
