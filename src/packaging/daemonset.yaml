# One agent on each node. Put your own build of the Containerfile in place of the image.
# Kubernetes before 1.30 refuses one field, and reads the annotation instead. There, apply this:
#   sed /appArmorProfile/d daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: stacktally
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: stacktally
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stacktally
      annotations:
        container.apparmor.security.beta.kubernetes.io/stacktally: unconfined
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: stacktally
          image: stacktally:0.1.0
          args:
            - record
            - --dir=/var/lib/stacktally
            - --hostname=$(NODE_NAME)
            # - --push=http://pyroscope.monitoring:4040
            # - --label=service_name={service}
            # - --otlp=http://collector.monitoring:4318
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          resources:
            requests:
              cpu: 20m
              memory: 128Mi
            limits:
              memory: 8Gi # for 256 CPUs; --max-memory follows the node, up to half of this
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The default profiles deny bpf(2), and reading the /proc of processes outside.
            seccompProfile:
              type: Unconfined
            appArmorProfile: { type: Unconfined }
            seLinuxOptions:
              type: spc_t
            capabilities:
              drop: [ALL]
              add:
                - BPF
                - PERFMON
                - SYS_PTRACE
                - DAC_READ_SEARCH
                - CHECKPOINT_RESTORE
                - SYSLOG
                # These two are given up once sampling has begun.
                - SYS_ADMIN # where perf_event_paranoid is above 2, as on Debian and Ubuntu
                - SYS_RESOURCE # on Linux 5.10, which counts BPF maps as locked memory
          volumeMounts:
            - name: dumps
              mountPath: /var/lib/stacktally
      volumes:
        - name: dumps
          hostPath:
            path: /var/lib/stacktally
            type: DirectoryOrCreate
