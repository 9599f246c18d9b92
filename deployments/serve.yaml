# One model on CPUs, for this machine only:  serve run deployments/serve.yaml
# To roll out a new model, change `model` and run:  serve deploy deployments/serve.yaml

http_options:
  host: 127.0.0.1  # Serve's own default is 0.0.0.0. Any host but loopback needs QTD_API_KEY on every node.
  port: 8000

logging_config:
  enable_access_log: false

applications:
  - name: qtd
    route_prefix: /
    import_path: qtd_ray.cluster.serve:build_app
    args:
      model: model.qtd  # Relative to where Ray was started. On several nodes use s3://... or models:/name@alias.
      cpus: 1
      gpus: 0
      min_replicas: 1
      limits:
        rows: 1000000
        body_bytes: 8388608
        queued: 64
        likelihood: true  # Scores hint at who was in the training table. false removes the route.
