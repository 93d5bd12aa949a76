global:
  scrape_interval: 10s
  evaluation_interval: 30s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: stream-fusion
    static_configs:
      - targets: ["worker-1:6066", "worker-2:6066", "serve:6066"]
