# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: a healthy server, and trouble on single pairs, raise nothing
    interval: 1m
    input_series:
      - { series: 'up{job="qoscast"}', values: 1x90 }
      - { series: qoscast_healthy, values: 1x90 }
      - { series: qoscast_stored_measurements, values: 100+100x90 }
      - { series: qoscast_applied_measurements, values: 0+100x90 }
      - { series: qoscast_newest_measurement_timestamp_seconds, values: 0+60x90 }
      - { series: qoscast_recent_coverage_ratio, values: 0.78x90 }
      - { series: 'qoscast_refits_total{outcome="failed"}', values: 1x90 }
      - { series: 'qoscast_incident_witnesses{scope="pair", user="u1", service="s1", kind="failing"}', values: 1x90 }
      - { series: 'qoscast_incident_factor{scope="service", service="s2", kind="worse"}', values: 1.1x90 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 80m, exp_samples: [] }

  - name: each kind of trouble raises its alert
    interval: 1m
    input_series:
      - { series: 'up{job="qoscast"}', values: 0x90 }
      - { series: qoscast_healthy, values: 0x90 }
      - { series: 'qoscast_request_duration_seconds_count{status="507"}', values: 0+1x90 }
      - { series: qoscast_newest_measurement_timestamp_seconds, values: 0x90 }
      - { series: qoscast_recent_coverage_ratio, values: 0.4x90 }
      - { series: 'qoscast_refits_total{outcome="failed"}', values: 0+1x90 }
      - { series: 'qoscast_incident_witnesses{scope="service", service="s1", kind="failing"}', values: 6x90 }
      - { series: 'qoscast_incident_factor{scope="user", user="u2", kind="worse"}', values: 0.25x90 }
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 80m
        exp_samples: [{ labels: "{}", value: 8 }]
    alert_rule_test:
      - alertname: QoscastProbesFailing
        eval_time: 2m
        exp_alerts:
          - exp_labels: { scope: service, service: s1, kind: failing, severity: critical }
            exp_annotations: { summary: Probes from all users to s1 are failing }
