# Run by `npm run check:monitoring`. In each test one job is in trouble, and the others only look it.
rule_files:
  - ../../monitoring/alerts.yml
tests:
  - name: a low hit rate, but not bypasses, live fields or an idle server
    interval: 1m
    input_series:
      - series: 'larder_lookups_total{job="missing", outcome="memory"}'
        values: 0+790x30
      - series: 'larder_lookups_total{job="missing", outcome="miss"}'
        values: 0+210x30
      - series: 'larder_lookups_total{job="bypassing", outcome="memory"}'
        values: 0+500x30
      - series: 'larder_lookups_total{job="bypassing", outcome="redis"}'
        values: 0+310x30
      - series: 'larder_lookups_total{job="bypassing", outcome="miss"}'
        values: 0+190x30
      - series: 'larder_lookups_total{job="bypassing", outcome="bypass"}'
        values: 0+5000x30
      - series: 'larder_lookups_total{job="live", outcome="memory"}'
        values: 0+500x30
      - series: 'larder_lookups_total{job="live", outcome="live"}'
        values: 0+5000x30
      - series: 'larder_lookups_total{job="idle", outcome="memory"}'
        values: 0+1x30
      - series: 'larder_lookups_total{job="idle", outcome="miss"}'
        values: 0+9x30
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="LarderHitRateLow", alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - labels: '{job="missing"}'
            value: 1

  - name: a field that never hits, though its job's hit rate is high
    interval: 1m
    input_series:
      - series: 'larder_lookups_total{job="shop", kind="rendered", name="Query.live", outcome="live"}'
        values: 0+100x30
      - series: 'larder_lookups_total{job="shop", kind="rendered", name="Query.live", outcome="memory"}'
        values: 0+0x30
      - series: 'larder_lookups_total{job="shop", kind="rendered", name="Query.missing", outcome="miss"}'
        values: 0+100x30
      - series: 'larder_lookups_total{job="shop", kind="value", name="Query.liveValue", outcome="live"}'
        values: 0+100x30
      - series: 'larder_lookups_total{job="shop", kind="rendered", name="Query.hitting", outcome="miss"}'
        values: 0+100x30
      - series: 'larder_lookups_total{job="shop", kind="rendered", name="Query.hitting", outcome="memory"}'
        values: 0+90000x30
      - series: 'larder_lookups_total{job="shop", kind="value", name="Query.hitting", outcome="miss"}'
        values: 0+100x30
      - series: 'larder_lookups_total{job="shop", kind="rendered", name="Query.bypassing", outcome="bypass"}'
        values: 0+100x30
      - series: 'larder_lookups_total{job="shop", kind="rendered", name="Query.idle", outcome="live"}'
        values: 0+10x30
    promql_expr_test:
      - expr: count by (alertname, name) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - labels: '{alertname="LarderNeverHits", name="Query.live"}'
            value: 1
          - labels: '{alertname="LarderNeverHits", name="Query.missing"}'
            value: 1
          - labels: '{alertname="LarderNeverHits", name="Query.liveValue"}'
            value: 1

  - name: slow hits, but not a slow origin or an idle server
    interval: 1m
    input_series:
      - series: 'larder_read_duration_seconds_bucket{job="slow", result="hit", le="0.01"}'
        values: 0+985x30
      - series: 'larder_read_duration_seconds_bucket{job="slow", result="hit", le="0.025"}'
        values: 0+1000x30
      - series: 'larder_read_duration_seconds_bucket{job="slow", result="hit", le="+Inf"}'
        values: 0+1000x30
      - series: 'larder_read_duration_seconds_count{job="slow", result="hit"}'
        values: 0+1000x30
      - series: 'larder_read_duration_seconds_bucket{job="slow-origin", result="hit", le="0.01"}'
        values: 0+995x30
      - series: 'larder_read_duration_seconds_bucket{job="slow-origin", result="hit", le="0.025"}'
        values: 0+1000x30
      - series: 'larder_read_duration_seconds_bucket{job="slow-origin", result="hit", le="+Inf"}'
        values: 0+1000x30
      - series: 'larder_read_duration_seconds_count{job="slow-origin", result="hit"}'
        values: 0+1000x30
      - series: 'larder_read_duration_seconds_bucket{job="slow-origin", result="miss", le="0.01"}'
        values: 0+0x30
      - series: 'larder_read_duration_seconds_bucket{job="slow-origin", result="miss", le="0.025"}'
        values: 0+200x30
      - series: 'larder_read_duration_seconds_bucket{job="slow-origin", result="miss", le="+Inf"}'
        values: 0+200x30
      - series: 'larder_read_duration_seconds_count{job="slow-origin", result="miss"}'
        values: 0+200x30
      - series: 'larder_read_duration_seconds_bucket{job="idle", result="hit", le="0.01"}'
        values: 0+5x30
      - series: 'larder_read_duration_seconds_bucket{job="idle", result="hit", le="0.025"}'
        values: 0+10x30
      - series: 'larder_read_duration_seconds_bucket{job="idle", result="hit", le="+Inf"}'
        values: 0+10x30
      - series: 'larder_read_duration_seconds_count{job="idle", result="hit"}'
        values: 0+10x30
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="LarderHitsSlow", alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - labels: '{job="slow"}'
            value: 1

  - name: a memory tier that turns over, but not one that is merely full
    interval: 1m
    input_series:
      - series: 'larder_lookups_total{job="churning", outcome="redis"}'
        values: 0+1000x30
      - series: 'larder_lookups_total{job="churning", outcome="live"}'
        values: 0+50000x30
      - series: 'larder_evictions_total{job="churning"}'
        values: 0+500x30
      - series: 'larder_lookups_total{job="full", outcome="memory"}'
        values: 0+10000x30
      - series: 'larder_evictions_total{job="full"}'
        values: 0+500x30
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="LarderEvictionsHigh", alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - labels: '{job="churning"}'
            value: 1

  - name: an outage, but not a blip
    interval: 1m
    input_series:
      - series: 'larder_breaker_state{job="cut-off", state="open"}'
        values: 0 0 1 0
      - series: 'larder_breaker_state{job="cut-off", state="recovering"}'
        values: 0 0 0 1
      - series: 'larder_breaker_state{job="blip", state="open"}'
        values: 0 0 0 1
      - series: 'larder_breaker_state{job="blip", state="closed"}'
        values: 1 1 1 0
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="LarderBreakerOpen", alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - labels: '{job="cut-off"}'
            value: 1

  - name: repeated errors, but not one
    interval: 1m
    input_series:
      - series: 'larder_errors_total{job="flapping", during="redis"}'
        values: 0+1x10
      - series: 'larder_errors_total{job="blip", during="redis"}'
        values: 0+0x4 1+0x5
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="LarderErrors", alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - labels: '{job="flapping"}'
            value: 1

  - name: a log that is lost again and again, but not one failover
    interval: 1m
    input_series:
      - series: 'larder_log_resets_total{job="evicting"}'
        values: 0+0x9 1+0x9 2+0x4 3+0x5
      - series: 'larder_log_resets_total{job="failover"}'
        values: 0+0x9 1+0x20
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="LarderLogKeepsResetting", alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - labels: '{job="evicting"}'
            value: 1

  - name: a single mismatch
    interval: 1m
    input_series:
      - series: 'larder_mismatches_total{job="undeclared", name="product"}'
        values: 0 0 1 1
      - series: 'larder_mismatches_total{job="sound", name="product"}'
        values: 0 0 0 0
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="LarderUndeclaredWrites", alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - labels: '{job="undeclared"}'
            value: 1
