# Adds the shared history and `farm serve` to compose.yaml. docs/deploy.md shows how.
services:
  pages:
    build: {context: .., dockerfile: deploy/Containerfile}
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    command:
      - serve
      - --listen=0.0.0.0:8080
      - --history=s3://farm-builds/history
      - --token-file=/run/secrets/pages-token
      - --allow-insecure
    environment:
      AWS_ACCESS_KEY_ID: farm-pages
      AWS_SECRET_ACCESS_KEY: ${PAGES_S3_SECRET:?see docs/deploy.md}
      AWS_DEFAULT_REGION: us-east-1
      AWS_ENDPOINT_URL: http://minio:9000
    secrets: [pages-token]
    volumes: ["pages:/home/farm"]
    ports: ["127.0.0.1:8080:8080"]
    depends_on:
      history-setup: {condition: service_completed_successfully}

  # Controllers write their runs straight to the bucket.
  minio:
    ports: ["127.0.0.1:9000:9000"]

  history-setup:
    image: ${MINIO_IMAGE:-quay.io/minio/minio:RELEASE.2025-09-07T16-13-09Z}
    entrypoint: [sh, /s3/set-up-history.sh]
    environment:
      HISTORY_S3_SECRET: ${HISTORY_S3_SECRET:?see docs/deploy.md}
      PAGES_S3_SECRET: ${PAGES_S3_SECRET:?see docs/deploy.md}
      MC_HOST_minio: http://root:${MINIO_PASSWORD}@minio:9000
    volumes: ["./s3:/s3:ro"]
    depends_on:
      minio-setup: {condition: service_completed_successfully}

secrets:
  pages-token: {environment: FARM_PAGES_TOKEN}

volumes:
  pages:
