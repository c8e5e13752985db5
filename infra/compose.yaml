# Redis, MinIO and workers on one host. Make the passwords once (in hex, since one goes into a URL):
#   (umask 077; printf 'REDIS_PASSWORD=%s\nMINIO_PASSWORD=%s\n' $(openssl rand -hex 20) $(openssl rand -hex 20) > infra/.env)
# Start it, with `--profile gpu` instead on a host that has GPUs:
#   docker compose -f infra/compose.yaml --profile cpu up --build --detach
# Point pctl at it:
#   . infra/.env
#   export PCTL_BROKER=redis://:$REDIS_PASSWORD@127.0.0.1:6379/0 PCTL_STORE=s3://pctl/store
#   export AWS_ENDPOINT_URL=http://127.0.0.1:9000 AWS_ACCESS_KEY_ID=pctl AWS_SECRET_ACCESS_KEY=$MINIO_PASSWORD
name: pctl

x-s3: &s3
  AWS_ENDPOINT_URL: http://minio:9000
  AWS_ACCESS_KEY_ID: pctl
  AWS_SECRET_ACCESS_KEY: &minio-password ${MINIO_PASSWORD:?set it in infra/.env, as the top of compose.yaml shows}
  AWS_DEFAULT_REGION: us-east-1

x-build: &build
  context: ..
  dockerfile: infra/Dockerfile

x-worker: &worker
  build: *build
  environment:
    <<: *s3
    PCTL_STORE: s3://pctl/store
    PCTL_BROKER: redis://:${REDIS_PASSWORD:?set it in infra/.env, as the top of compose.yaml shows}@redis:6379/0
    # Passed on only if they are set.
    PCTL_LLM_URL:
    PCTL_LLM_MODEL:
    PCTL_LLM_KEY:
    PCTL_LLM_CONCURRENCY:
    PCTL_LLM_TIMEOUT_SECONDS:
    PCTL_STALL_SECONDS:
    HF_TOKEN:
  volumes: [cache:/home/pctl/.cache]
  depends_on:
    redis: {condition: service_started}
    bucket: {condition: service_completed_successfully}
  init: true
  cap_drop: [ALL]
  restart: unless-stopped
  # Time to hand a running task back, so that another worker need not wait for its silence.
  stop_grace_period: 60s

services:
  redis:
    image: redis:8
    command: [redis-server, /etc/redis.conf]
    configs: [{source: redis, target: /etc/redis.conf}]
    ports: ["127.0.0.1:6379:6379"]
    volumes: [redis:/data]
    restart: unless-stopped

  minio:
    image: ${MINIO_IMAGE:-quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z}
    command: [server, /data, --quiet]
    environment:
      MINIO_ROOT_USER: pctl
      MINIO_ROOT_PASSWORD: *minio-password
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
      MINIO_CALLHOME_ENABLE: "off"
    ports: ["127.0.0.1:9000:9000"]
    volumes: [minio:/data]
    restart: unless-stopped

  bucket:
    build: *build
    environment:
      <<: *s3
      # The retries wait for MinIO to come up.
      AWS_RETRY_MODE: standard
      AWS_MAX_ATTEMPTS: "15"
    entrypoint:
      - python
      - -c
      - |
        import boto3, contextlib
        s3 = boto3.client("s3")
        with contextlib.suppress(s3.exceptions.BucketAlreadyOwnedByYou):
            s3.create_bucket(Bucket="pctl")
    depends_on: [minio]
    restart: "no"

  # With no GPU, one worker serves every queue.
  worker:
    <<: *worker
    profiles: [cpu]
    command: [worker]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    command: [worker, --queues, gpu]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  # Keeps the GPUs from waiting on votes and LLM calls.
  cpu-worker:
    <<: *worker
    profiles: [gpu]
    command: [worker, --queues, "cpu,llm"]

configs:
  # In a file, because every user of the host can read a container's command line.
  redis:
    content: |
      requirepass "${REDIS_PASSWORD:?set it in infra/.env, as the top of compose.yaml shows}"
      appendonly yes

volumes:
  redis:
  minio:
  cache:
