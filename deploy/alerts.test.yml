# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a healthy gateway raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="pinchhit"}', values: 1x30 }
      - { series: 'pinchhit_requests_total{agent="main",outcome="primary"}', values: 0+100x30 }
      - { series: 'pinchhit_requests_total{agent="main",outcome="fallback"}', values: 0+10x30 }
      - { series: 'pinchhit_requests_total{agent="main",outcome="failed"}', values: 0+1x30 }
      - { series: 'pinchhit_cooldowns_total{reason="overloaded"}', values: 0+1x30 }
      - { series: 'pinchhit_cooldowns_total{reason="auth"}', values: 0x30 }
      - { series: 'pinchhit_fallback_spent_usd{agent="main"}', values: 1x30 }
      - { series: 'pinchhit_fallback_budget_usd{agent="main"}', values: 10x30 }
      - { series: 'pinchhit_client_spent_usd{client="ci"}', values: 1x30 }
      - { series: 'pinchhit_client_budget_usd{client="ci"}', values: 10x30 }
      - { series: pinchhit_cluster_connected, values: 1x30 }
      - { series: pinchhit_config_valid, values: 1x30 }
      - { series: pinchhit_storage_usable, values: 1x30 }
      - { series: pinchhit_skipped_models, values: 0x30 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 30m, exp_samples: [] }

  - name: a gateway with every trouble raises every alert
    interval: 1m
    input_series:
      - { series: 'up{job="pinchhit"}', values: 0x30 }
      - { series: 'pinchhit_requests_total{agent="main",outcome="fallback"}', values: 0+90x30 }
      - { series: 'pinchhit_requests_total{agent="main",outcome="failed"}', values: 0+10x30 }
      - { series: 'pinchhit_cooldowns_total{reason="auth"}', values: 0x10 1x20 }
      - { series: 'pinchhit_fallback_spent_usd{agent="main"}', values: 9x30 }
      - { series: 'pinchhit_fallback_budget_usd{agent="main"}', values: 10x30 }
      - { series: 'pinchhit_client_spent_usd{client="ci"}', values: 9x30 }
      - { series: 'pinchhit_client_budget_usd{client="ci"}', values: 10x30 }
      - { series: pinchhit_cluster_connected, values: 0x30 }
      - { series: pinchhit_config_valid, values: 0x30 }
      - { series: pinchhit_storage_usable, values: 0x30 }
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 30m
        exp_samples: [{ value: 9 }]
