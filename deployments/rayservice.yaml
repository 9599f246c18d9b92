# The endpoint on Kubernetes, with GPU workers that follow the load. Needs KubeRay 1.6 or later.
#
#   kubectl create secret generic qtd --from-literal=QTD_API_KEY="$(openssl rand -hex 16)"   # and AWS_* if needed
#   kubectl apply -f deployments/rayservice.yaml
#   kubectl port-forward service/qtd-serve-svc 8000
#
# Set the image, which deployments/Dockerfile builds, and the model. To roll out a new model, edit it and apply again.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: qtd
spec:
  serveConfigV2: |
    proxy_location: EveryNode
    http_options:
      host: 0.0.0.0
      port: 8000
    applications:
      - name: qtd
        route_prefix: /
        import_path: qtd_ray.cluster.serve:build_app
        args:
          model: s3://my-bucket/model.qtd
          cpus: 1
          gpus: 0.5
          min_replicas: 2
          max_replicas: 7  # Of the 8 that fit on 4 workers: a rollout needs room for one more.
          limits:
            likelihood: false  # Scores hint at who was in the training table. true adds the route.
  rayClusterConfig:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 300
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # Keeps replicas off the head.
      template:
        spec:
          containers:
            - name: ray-head
              image: registry.example.com/qtd-ray:0.4.0
              envFrom:
                - secretRef: {name: qtd}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - {name: serve, containerPort: 8000}
                - {name: metrics, containerPort: 8080}
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: registry.example.com/qtd-ray:0.4.0
                envFrom:
                  - secretRef: {name: qtd}
                resources:
                  requests: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
