version: "2"

run:
  build-tags: [clients]

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - unconvert
    - wastedassign
  settings:
    # The layout in docs/architecture.md: imports point down. Tests may reach up for a broker to talk to.
    depguard:
      rules:
        bench:
          list-mode: lax
          files: ["${config-path}/bench/**", "!$test"]
          deny:
            - {pkg: penstock/cmd, desc: imports point down}
        loadgen:
          list-mode: lax
          files: ["${config-path}/loadgen/**", "!$test"]
          allow: [penstock/engine/batch] # Kafka's record format.
          deny:
            - {pkg: penstock/cmd, desc: imports point down}
            - {pkg: penstock/bench, desc: imports point down}
            - {pkg: penstock/broker, desc: loadgen drives any Kafka-protocol cluster and knows nothing of ours}
            - {pkg: penstock/replication, desc: loadgen drives any Kafka-protocol cluster and knows nothing of ours}
            - {pkg: penstock/net, desc: loadgen drives any Kafka-protocol cluster and knows nothing of ours}
            - {pkg: penstock/engine, desc: loadgen drives any Kafka-protocol cluster and knows nothing of ours}
        broker:
          list-mode: lax
          files: ["${config-path}/broker/**", "!$test"]
          deny:
            - {pkg: penstock/cmd, desc: imports point down}
            - {pkg: penstock/bench, desc: imports point down}
            - {pkg: penstock/loadgen, desc: imports point down}
        replication:
          list-mode: lax
          files: ["${config-path}/replication/**", "!$test"]
          deny:
            - {pkg: penstock/cmd, desc: imports point down}
            - {pkg: penstock/bench, desc: imports point down}
            - {pkg: penstock/loadgen, desc: imports point down}
            - {pkg: penstock/broker, desc: imports point down}
        net:
          list-mode: lax
          files: ["${config-path}/net/**", "!$test"]
          deny:
            - {pkg: penstock/cmd, desc: imports point down}
            - {pkg: penstock/bench, desc: imports point down}
            - {pkg: penstock/loadgen, desc: imports point down}
            - {pkg: penstock/broker, desc: imports point down}
            - {pkg: penstock/replication, desc: imports point down}
        engine:
          list-mode: lax
          files: ["${config-path}/engine/**", "!$test"]
          deny:
            - {pkg: penstock/cmd, desc: imports point down}
            - {pkg: penstock/bench, desc: imports point down}
            - {pkg: penstock/loadgen, desc: imports point down}
            - {pkg: penstock/broker, desc: imports point down}
            - {pkg: penstock/replication, desc: imports point down}
            - {pkg: penstock/net, desc: imports point down}
        product:
          list-mode: lax
          files: ["!${config-path}/tests/**", "!$test"]
          deny:
            - {pkg: penstock/tests, desc: only tests may use the harness}
            - {pkg: penstock/engine/disk/fakedisk, desc: only tests may use the fake disk}
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
