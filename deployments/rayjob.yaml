# One training run on Kubernetes, on GPU workers that exist only while it needs them. Needs KubeRay 1.6 or later.
#
#   kubectl create secret generic qtd --from-literal=MLFLOW_TRACKING_URI=https://mlflow.example.com   # and AWS_*
#   kubectl apply -f deployments/rayjob.yaml
#
# Set the image, which deployments/Dockerfile builds, and the two URIs. Pods share no disk, so both are in a bucket.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: qtd-train
spec:
  entrypoint: python /app/jobs/train.py s3://my-bucket/table --workers 4 --out s3://my-bucket/model.qtd
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 120
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # Keeps tasks and workers off the head.
      template:
        spec:
          containers:
            - name: ray-head
              image: registry.example.com/qtd-ray:0.4.0
              envFrom:
                - secretRef: {name: qtd}
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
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
