# Alert rules for a qoscast server that Prometheus scrapes as the job "qoscast".
groups:
  - name: qoscast-network
    rules:
      - alert: QoscastProbesFailing
        expr: qoscast_incident_witnesses{kind="failing", scope!="pair"} > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: 'Probes from {{ or $labels.user "all users" }} to {{ or $labels.service "all services" }} are failing'
      - alert: QoscastServiceDegraded
        expr: >-
          qoscast_incident_factor{kind="worse", scope!="pair"} >= 1.5
          or qoscast_incident_factor{kind="worse", scope!="pair"} <= 1 / 1.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            Values from {{ or $labels.user "all users" }} to {{ or $labels.service "all services" }}
            are {{ $value | printf "%.1f" }} times the usual

  - name: qoscast-server
    rules:
      - alert: QoscastDown
        expr: up{job="qoscast"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The server does not answer
      - alert: QoscastNotLearning
        expr: qoscast_healthy == 0 or qoscast_stored_measurements - qoscast_applied_measurements > 100000
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Measurements are not being stored or applied; see the server's log
      - alert: QoscastCannotStore
        expr: sum without (route, status) (rate(qoscast_request_duration_seconds_count{status="507"}[5m])) > 0
        labels:
          severity: critical
        annotations:
          summary: Measurements are refused; check the store's disk
      - alert: QoscastNoMeasurements
        expr: time() - qoscast_newest_measurement_timestamp_seconds > 900
        labels:
          severity: warning
        annotations:
          summary: Nothing has been measured for 15 minutes, so the advice is getting old
      - alert: QoscastIntervalsTooNarrow
        expr: qoscast_recent_coverage_ratio < 0.6
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The 80% intervals hold only {{ $value | humanizePercentage }} of the values
      - alert: QoscastRefitsFailing
        expr: increase(qoscast_refits_total{outcome="failed"}[15m]) > 2
        labels:
          severity: warning
        annotations:
          summary: The model cannot be fitted again; see the server's log
