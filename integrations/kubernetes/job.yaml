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
      containers:
        - name: kbench
          image: registry.example.com/kbench:1 # yours, with kbench, runc and the compilers
          workingDir: /data
          command: [sh, -c]
          args:
            - |
              shard=`expr "$JOB_COMPLETION_INDEX" + 1`
              exec kbench run kbench.yaml --shard "$shard/$SHARDS" --out "results/shard-$shard" \
                --resume --require nothing --cache cache --gpus "${NVIDIA_VISIBLE_DEVICES:-all}"
          env:
            - {name: SHARDS, value: "4"}
          securityContext:
            privileged: true # for kbench, which makes the sandboxes; candidates get none of it
          resources:
            limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: state, mountPath: /var/lib/kbench}
      volumes:
        - name: data # the spec, the candidates, the cache and the results; ReadWriteMany
          persistentVolumeClaim: {claimName: kbench-data}
        - name: state
          emptyDir: {}
