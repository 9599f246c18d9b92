# One model on GPUs, open to the network:  serve deploy deployments/serve-gpu.yaml
# It refuses to start unless QTD_API_KEY was in the environment of `ray start` on every node.

proxy_location: EveryNode

http_options:
  host: 0.0.0.0
  port: 8000

logging_config:
  enable_access_log: false

applications:
  - name: qtd
    route_prefix: /
    import_path: qtd_ray.cluster.serve:build_app
    args:
      model: s3://my-bucket/model.qtd
      cpus: 1
      gpus: 0.5  # Two replicas to a GPU, so one GPU is enough for a rollout.
      min_replicas: 1
      limits:
        rows: 10000000
        likelihood: false  # Scores hint at who was in the training table. true adds the route.
