# One image for `qtd-ray` itself and for KubeRay's pods. From the root of the checkout:
#
#   docker build -f deployments/Dockerfile -t qtd-ray .
#   docker run --rm --shm-size 2g -p 8000:8000 -e QTD_API_KEY -v "$PWD/model.qtd:/app/model.qtd:ro" qtd-ray
#
# PyPI's torch brings its own CUDA libraries. For a far smaller image without them, add
# --build-arg TORCH_INDEX=https://download.pytorch.org/whl/cpu
FROM python:3.14-slim

# KubeRay's probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*

ARG TORCH_INDEX=https://pypi.org/simple
WORKDIR /app
COPY constraints.txt ./
RUN pip install --no-cache-dir --constraint constraints.txt --index-url "$TORCH_INDEX" torch
COPY pyproject.toml README.md ./
COPY qtd_ray qtd_ray
RUN pip install --no-cache-dir --constraint constraints.txt . && rm -r qtd_ray
COPY jobs jobs

# Ray's head asks three clouds' metadata addresses where it runs, unless it finds this file.
RUN useradd --create-home --uid 1000 ray && echo '{}' > /home/ray/ray_bootstrap_config.yaml && chown ray /app
USER 1000
ENV RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL="" \
    RAY_SERVE_PROXY_USE_GRPC=1 \
    RAY_SERVE_REPLICA_GRPC_MAX_MESSAGE_LENGTH=2147483647 \
    MLFLOW_DISABLE_TELEMETRY=true \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

EXPOSE 8000
CMD ["qtd-ray", "serve", "model.qtd", "--host", "0.0.0.0"]
