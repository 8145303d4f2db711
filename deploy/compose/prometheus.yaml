global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: fairlane
    authorization: {credentials_file: /run/secrets/viewer_token}
    static_configs:
      - targets: ["gateway-1:8081", "gateway-2:8081"]
