# Prometheus alert rules for pinchhit. They expect the scrape job to be named `pinchhit`.
groups:
  - name: pinchhit
    rules:
      - alert: PinchhitDown
        expr: up{job="pinchhit"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"

      - alert: PinchhitRequestsFailing
        expr: |
          sum by (agent) (rate(pinchhit_requests_total{outcome="failed"}[5m]))
            / sum by (agent) (rate(pinchhit_requests_total[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No model answers over 5% of the requests to {{ $labels.agent }}"

      - alert: PinchhitOnFallback
        expr: |
          sum by (agent) (rate(pinchhit_requests_total{outcome="fallback"}[5m]))
            / sum by (agent) (rate(pinchhit_requests_total[5m])) > 0.5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Fallbacks have answered most requests to {{ $labels.agent }} for 15 minutes"

      # A model's series for a reason appears with its first failure, which increase() would miss.
      - alert: PinchhitKeyRefused
        expr: sum by (reason) (increase(pinchhit_cooldowns_total{reason=~"auth|key_command|billing|permission|model_not_found"}[35m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "A provider turns a key away ({{ $labels.reason }}); `pinchhit models list --cooldown` names it"

      - alert: PinchhitFallbackBudgetNearlySpent
        expr: max by (agent) (pinchhit_fallback_spent_usd / pinchhit_fallback_budget_usd) > 0.8
        labels: { severity: warning }
        annotations:
          summary: "The fallbacks of {{ $labels.agent }} have spent over 80% of today's budget"

      - alert: PinchhitClientBudgetNearlySpent
        expr: max by (client) (pinchhit_client_spent_usd / pinchhit_client_budget_usd) > 0.8
        labels: { severity: info }
        annotations:
          summary: "Client {{ $labels.client }} has spent over 80% of today's budget"

      - alert: PinchhitReplicaAlone
        expr: pinchhit_cluster_connected == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot reach the store, and keeps limits and cooldowns alone"

      - alert: PinchhitStorageFailing
        expr: pinchhit_storage_usable == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} serves, but cannot use all of its files; storageError in /api/status says why"

      - alert: PinchhitConfigurationNeedsAttention
        expr: pinchhit_config_valid == 0 or pinchhit_skipped_models > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has a broken file or a skipped model; `pinchhit status` says which"
