# Four shards as an Indexed Job. This file is checked against Kubernetes' schema,
# and has never run on a cluster. Afterwards: kbench report results/shard-*
apiVersion: batch/v1
kind: Job
metadata:
  name: kbench
spec:
  completionMode: Indexed
  completions: 4 # the same as SHARDS
  parallelism: 4
  backoffLimit: 4
  template:
    metadata:
      labels: {app: kbench}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      affinity:
        # Pods do not see each other's leases, so two on a node would disturb each other's timing.
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: kbench}
      initContainers:
        # A privileged container sees every GPU of its node, and NVIDIA_VISIBLE_DEVICES need not say which
        # is its own. This one sees only the pod's, and the kubelet hands the same GPU on to the next.
        - name: find-gpu
          image: registry.example.com/kbench:1
          command: [sh, -c]
          args:
            - |
              kbench gpu --uuids >/gpu/uuid || exit
              if grep -q , /gpu/uuid; then
                echo "this container sees several GPUs, so the pod's own cannot be told" >&2
                exit 1
              fi
          resources:
            limits: {cpu: "1", memory: 1Gi, nvidia.com/gpu: "1"}
          volumeMounts:
            - {name: gpu, mountPath: /gpu}
      containers:
        - name: kbench
          image: registry.example.com/kbench:1 # yours, with kbench, runc and the compilers
          workingDir: /data
          command: [sh, -c]
          args:
            - |
              read -r gpu </gpu/uuid || exit
              shard=`expr "$JOB_COMPLETION_INDEX" + 1`
              exec kbench run kbench.yaml --shard "$shard/$SHARDS" --out "results/shard-$shard" \
                --resume --require nothing --cache cache --gpus "$gpu" --jobs 2
          env:
            - {name: SHARDS, value: "4"}
          securityContext:
            privileged: true # for kbench, which makes the sandboxes; candidates get none of it
          resources:
            # Two CPUs time, and --jobs fills the rest. More work than this would be throttled.
            limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: state, mountPath: /var/lib/kbench}
            - {name: gpu, mountPath: /gpu, readOnly: true}
      volumes:
        - name: data # the spec, the candidates, the cache and the results; ReadWriteMany
          persistentVolumeClaim: {claimName: kbench-data}
        - name: state
          emptyDir: {}
        - name: gpu
          emptyDir: {}
