# A worker. From the repository's root:
#   docker build -f infra/Dockerfile -t pctl .
#   docker build -f infra/Dockerfile -t pctl-gpu --build-arg DEVICE=gpu .
# torch's wheels carry CUDA, so a GPU host needs only NVIDIA's driver and container toolkit.
FROM python:3.12-slim-bookworm

ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1

# Triton compiles its kernels' launchers at run time, and pycld2 has no wheel for Arm.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ wordnet-base \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/pctl
COPY constraints.txt .
ARG DEVICE=cpu
RUN case "$DEVICE" in \
        cpu) pip install --constraint constraints.txt --no-deps --index-url https://download.pytorch.org/whl/cpu torch ;; \
        gpu) ;; \
        *) echo "DEVICE must be cpu or gpu." >&2; exit 1 ;; \
    esac \
    && pip install --constraint constraints.txt torch

COPY . .
RUN pip install --constraint constraints.txt .

# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --create-home --uid 10001 pctl && install -d -o pctl -g pctl /home/pctl/.cache
USER pctl
WORKDIR /home/pctl
ENTRYPOINT ["pctl"]
CMD ["worker"]
