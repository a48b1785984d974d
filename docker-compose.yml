# Two replicas on one S3 bucket, with Prometheus and Grafana: docker compose up --build
#
# The keys and tokens here are public, so every port is published on loopback only.
# Call the replicas with the token "local-admin-token". The dashboard is at http://127.0.0.1:3000.
name: lance-flight

x-replica: &replica
  build: .
  depends_on: [s3]
  # A replica exits if its bucket does not answer, as while the S3 server starts.
  restart: on-failure
  stop_grace_period: 30s
  mem_limit: 1g
  read_only: true
  volumes:
    - ./deploy/auth.json:/etc/lance-flight/auth.json:ro
    # Uploads wait here when the bucket is slower than the clients.
    - /tmp
    # Each replica gets a volume of its own for its cache.
    - /cache

x-replica-environment: &replica-environment
  LANCE_FLIGHT_ROOT: s3://lance/datasets?region=us-east-1&endpoint=http://s3:7070&use_path_style=true
  LANCE_FLIGHT_PUBLIC_ENDPOINT: http://127.0.0.1:7070
  LANCE_FLIGHT_LISTEN: 0.0.0.0:8815
  LANCE_FLIGHT_HTTP_LISTEN: 0.0.0.0:8816
  LANCE_FLIGHT_AUTH_FILE: /etc/lance-flight/auth.json
  LANCE_FLIGHT_MEMORY_LIMIT: 768MiB
  LANCE_FLIGHT_CACHE_DIR: /cache
  LANCE_FLIGHT_CACHE_SIZE: 2GiB
  LANCE_FLIGHT_UPKEEP_EVERY: 10s
  LANCE_FLIGHT_LOG_FORMAT: json
  AWS_ACCESS_KEY_ID: local-access-key
  AWS_SECRET_ACCESS_KEY: local-secret-key
  AWS_EC2_METADATA_DISABLED: "true"

services:
  s3:
    image: versity/versitygw:v1.8.0
    command: [--port, "0.0.0.0:7070", --keep-alive, --quiet, --health, /health, posix, /buckets]
    environment:
      ROOT_ACCESS_KEY: local-access-key
      ROOT_SECRET_KEY: local-secret-key
    ports: ["127.0.0.1:7070:7070"]
    volumes:
      # Each folder is a bucket, so mounting this one creates the bucket "lance".
      - bucket:/buckets/lance

  replica-a:
    <<: *replica
    environment:
      <<: *replica-environment
      LANCE_FLIGHT_PUBLIC_URL: http://127.0.0.1:8816
    ports: ["127.0.0.1:8815:8815", "127.0.0.1:8816:8816"]

  replica-b:
    <<: *replica
    environment:
      <<: *replica-environment
      LANCE_FLIGHT_PUBLIC_URL: http://127.0.0.1:8826
    ports: ["127.0.0.1:8825:8815", "127.0.0.1:8826:8816"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/alerts.yml:/etc/prometheus/alerts.yml:ro

  grafana:
    image: grafana/grafana:12.1.0
    depends_on: [prometheus]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/lance-flight.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./deploy/grafana/provider.yml:/etc/grafana/provisioning/dashboards/lance-flight.yml:ro
      - ./deploy/grafana/dashboard.json:/etc/grafana/dashboards/lance-flight.json:ro

volumes:
  bucket:
