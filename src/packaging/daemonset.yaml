# One agent on each node. Put your own build of the Containerfile in place of the image.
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
            - --max-memory=256M
            # - --push=http://pyroscope.monitoring:4040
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
              memory: 768Mi
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The default profiles deny bpf(2), and reading the /proc of processes outside.
            seccompProfile:
              type: Unconfined
            appArmorProfile:
              type: Unconfined
            capabilities:
              drop: [ALL]
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE, SYSLOG]
          volumeMounts:
            - name: dumps
              mountPath: /var/lib/stacktally
      volumes:
        - name: dumps
          hostPath:
            path: /var/lib/stacktally
            type: DirectoryOrCreate
