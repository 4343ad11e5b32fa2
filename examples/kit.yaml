# A tool that fetches packages while it is installed, and afterwards only reads its API.
schemaVersion: "3"
kind: mixin
capabilities:
  - type: com.docker.sandbox/network-policy@2
    config:
      install:
        allow: [packages.test:80]
      runtime:
        allow:
          - {hosts: [api.test:80], methods: [GET], paths: [/v1/**]}
