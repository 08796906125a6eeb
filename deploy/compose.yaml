# The cache on MinIO, with Prometheus and Grafana. docs/deploy.md shows how to write .env.
# Every port is published on loopback only: nothing here has TLS.
name: farm

x-farm: &farm
  build: {context: .., dockerfile: deploy/Containerfile}
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-cache-keys: &cache-keys
  AWS_ACCESS_KEY_ID: farm-cache
  AWS_SECRET_ACCESS_KEY: ${CACHE_S3_SECRET:?see docs/deploy.md}

services:
  cache:
    <<: *farm
    command:
      - cache
      - serve
      - --listen=0.0.0.0:9092
      - --metrics-listen=0.0.0.0:9465
      - --dir=/var/lib/farm-cache
      - --max-size=${CACHE_SIZE:-100GiB}
      - --s3=s3://farm-builds/cache
      - --token-file=/run/secrets/cache-token
      - --allow-insecure
    environment:
      <<: *cache-keys
      AWS_DEFAULT_REGION: us-east-1
      AWS_ENDPOINT_URL: http://minio:9000
    secrets: [cache-token]
    volumes: ["cache:/var/lib/farm-cache"]
    ports: ["127.0.0.1:9092:9092"]
    stop_grace_period: 90s
    depends_on:
      minio-setup: {condition: service_completed_successfully}

  minio:
    image: ${MINIO_IMAGE:-quay.io/minio/minio:RELEASE.2025-09-07T16-13-09Z}
    command: [server, /data]
    environment:
      MINIO_ROOT_USER: root
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD:?see docs/deploy.md}
      MINIO_UPDATE: "off"
    volumes: ["minio:/data"]
    restart: unless-stopped

  minio-setup:
    # The server's image has the client too.
    image: ${MINIO_IMAGE:-quay.io/minio/minio:RELEASE.2025-09-07T16-13-09Z}
    entrypoint: [sh, /s3/set-up-minio.sh]
    environment:
      <<: *cache-keys
      MC_HOST_minio: http://root:${MINIO_PASSWORD}@minio:9000
    volumes: ["./s3:/s3:ro"]
    depends_on: [minio]

  # The builds that this machine controls. Other controllers push to the Pushgateway.
  metrics:
    <<: *farm
    command: [metrics, serve, --listen=0.0.0.0:9464]
    user: ${FARM_USER:?see docs/deploy.md}
    environment: {FARM_HOME: /farm-home}
    volumes:
      - type: bind
        source: ${FARM_HOME:?see docs/deploy.md}
        target: /farm-home
        bind: {create_host_path: false}

  pushgateway:
    image: prom/pushgateway:v1.11.1
    command: [--persistence.file=/pushgateway/state]
    volumes: ["pushgateway:/pushgateway"]
    ports: ["127.0.0.1:9091:9091"]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=180d
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?see docs/deploy.md}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/farm/builds.json
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/farm:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

secrets:
  cache-token: {environment: FARM_CACHE_TOKEN}

volumes:
  cache:
  minio:
  pushgateway:
  prometheus:
  grafana:
