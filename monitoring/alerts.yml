# Prometheus alert rules for graphql-larder. docs/monitoring.md explains each.
groups:
  - name: graphql-larder
    rules:
      # Bypasses are left out: they were asked for, or they come from an outage, which has its own alert.
      # A live field is neither a hit nor a miss. The next alert covers it.
      - alert: LarderHitRateLow
        expr: |
          sum by (job) (rate(larder_lookups_total{outcome=~"memory|redis|joined|stale"}[10m]))
            / sum by (job) (rate(larder_lookups_total{outcome!~"bypass|live"}[10m])) < 0.8
          and sum by (job) (rate(larder_lookups_total{outcome!~"bypass|live"}[10m])) > 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The hit rate is under 80%.
          description: larder_misses_total shows which loaders and fields miss, and why.

      # A field value's misses are left out: inside a rendered field that is stored, it has no entry of its own to hit.
      - alert: LarderNeverHits
        expr: |
          (sum by (job, kind, name) (rate(larder_lookups_total{outcome=~"miss|live", kind!="value"}[10m]))
            or sum by (job, kind, name) (rate(larder_lookups_total{outcome="live"}[10m]))) > 1
          unless sum by (job, kind, name) (rate(larder_lookups_total{outcome=~"memory|redis|stale"}[10m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A field or a loader has a ttl, and never hits.
          description: The inspector says why. If a field is meant to be live, give it a ttl of 0.

      # Hits only: a miss takes as long as the origin does, which says nothing about the cache.
      # Under one hit a second, a few slow ones would be the whole 99th percentile.
      - alert: LarderHitsSlow
        expr: |
          histogram_quantile(0.99,
            sum by (job, le) (rate(larder_read_duration_seconds_bucket{result="hit"}[5m]))) > 0.01
          and sum by (job) (rate(larder_read_duration_seconds_count{result="hit"}[5m])) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The 99th percentile of cache hits is over 10 ms.
          description: Run `larder doctor`. If Redis is quick, the event loop is busy.

      # A full LRU always evicts a little. This is one that turns over too fast to be of use.
      - alert: LarderEvictionsHigh
        expr: |
          sum by (job, instance) (rate(larder_evictions_total[10m]))
            / sum by (job, instance) (rate(larder_lookups_total{outcome!~"bypass|live"}[10m])) > 0.1
          and sum by (job, instance) (rate(larder_evictions_total[10m])) > 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The memory tier evicts an entry for more than one lookup in ten.
          description: Raise the `memory` option.

      - alert: LarderBreakerOpen
        expr: max by (job, instance) (larder_breaker_state{state=~"open|recovering"}) == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Redis is unavailable, and every request reads the origin.
          description: Run `larder doctor` from the host of this instance.

      # Also catches a breaker that opens too briefly for a scrape to see it.
      - alert: LarderErrors
        expr: sum by (job, instance, during) (increase(larder_errors_total[10m])) > 5
        labels:
          severity: warning
        annotations:
          summary: The cache keeps meeting errors.
          description: The label `during` says where, and the application log says what.

      - alert: LarderLogKeepsResetting
        expr: max by (job) (increase(larder_log_resets_total[30m])) > 2.5
        labels:
          severity: warning
        annotations:
          summary: Redis keeps losing the log, and each time the cache starts cold.
          description: Redis is evicting it, restarting or failing over. Run `larder doctor`.

      - alert: LarderUndeclaredWrites
        expr: sum by (job, name) (increase(larder_mismatches_total[30m])) > 0
        labels:
          severity: warning
        annotations:
          summary: A cached value differed from the origin, and no change was logged.
          description: Find the write, and have it call larder.invalidate.
