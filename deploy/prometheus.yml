global:
  scrape_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: lance-flight
    # Any token may read /metrics; this one has no grants.
    authorization:
      credentials: local-metrics-token
    static_configs:
      - targets: ["replica-a:8816", "replica-b:8816"]
