apiVersion: 1
providers:
  - name: lance-flight
    type: file
    options:
      path: /etc/grafana/dashboards
