# What both RayClusters need. Apply it first, in the same namespace.
apiVersion: v1
kind: ConfigMap
metadata:
  name: autotune-ray-settings
data:
  RAY_USAGE_STATS_ENABLED: "0"
  # Trials run at normal priority, and a trial that asks for no accelerator sees none.
  RAY_worker_niceness: "0"
  # autotune ends a trial that outgrows the memory; Ray would kill the actor that runs it.
  RAY_memory_monitor_refresh_ms: "0"
---
# Without this file in its home folder, Ray's head asks cloud metadata addresses which cloud it is in,
# even with usage statistics off.
apiVersion: v1
kind: ConfigMap
metadata:
  name: autotune-ray-bootstrap
data:
  ray_bootstrap_config.yaml: "{}"
---
# Recorded runs outlive the head pod.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: autotune-store
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: gp2
  resources:
    requests:
      storage: 20Gi
