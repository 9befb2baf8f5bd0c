# Scrapes the services of deploy/compose.
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - {job_name: aggregator, static_configs: [targets: ["aggregator:8421"]]}
  - {job_name: controller, static_configs: [targets: ["controller:8422"]]}
  - {job_name: archiver, static_configs: [targets: ["archiver:8423"]]}
  - {job_name: history, static_configs: [targets: ["history:8424"]]}
  - {job_name: configurator, static_configs: [targets: ["configurator:8425"]]}
  - {job_name: gateway, static_configs: [targets: ["gateway:8427"]]}
  - {job_name: console, static_configs: [targets: ["console:8428"]]}
  - {job_name: proxy, static_configs: [targets: ["proxy:9081"]]}
