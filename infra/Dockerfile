# A worker. From the repository's root:
#   docker build -f infra/Dockerfile -t pctl .
# torch's wheels carry CUDA, so a GPU host needs only NVIDIA's driver and container toolkit.
FROM python:3.15-slim

ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1

# Triton compiles its kernels' launchers at run time, and pycld2 is compiled when it is installed.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ wordnet-base \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/pctl
COPY constraints.txt .
RUN pip install --constraint constraints.txt torch

COPY . .
RUN pip install --constraint constraints.txt .

# A new volume takes the owner of the folder that it is mounted on.
RUN useradd --create-home --uid 10001 pctl && install -d -o pctl -g pctl /home/pctl/.cache
USER pctl
WORKDIR /home/pctl
ENTRYPOINT ["pctl"]
CMD ["worker"]
