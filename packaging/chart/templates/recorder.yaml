{{- $recorder := .Values.recorder -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "fdotap.name" . }}-recorder
  labels:
    {{- include "fdotap.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "fdotap.labels" . | nindent 6 }}
      app.kubernetes.io/component: recorder
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        {{- include "fdotap.labels" . | nindent 8 }}
        app.kubernetes.io/component: recorder
    spec:
      {{- include "fdotap.pod" . | nindent 6 }}
      hostPID: true
      terminationGracePeriodSeconds: 60
      priorityClassName: {{ quote $recorder.priorityClassName }}
      nodeSelector: {{ toJson $recorder.nodeSelector }}
      tolerations: {{ toJson $recorder.tolerations }}
      securityContext:
        # Kubernetes gives capabilities to no other user.
        runAsUser: 0
        runAsGroup: 0
        seLinuxOptions: {{ toJson $recorder.seLinuxOptions }}
      initContainers:
        # A sidecar is stopped after the recorder, so it uploads the last recording too.
        - name: uploader
          restartPolicy: Always
          {{- include "fdotap.image" . | nindent 10 }}
          command: [fdotap-fleet, upload, {{ int .Values.uploader.intervalSeconds | quote }}]
          {{- include "fdotap.store" . | nindent 10 }}
            - name: FDOTAP_NODE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: FDOTAP_RECORDINGS
              value: /state/recordings
            {{- if .Values.uploader.binaries }}
            - name: FDOTAP_CACHE_DIR
              value: /state/binaries
            {{- end }}
            # One part of one file at a time, so that a large binary needs little memory.
            - {name: RCLONE_TRANSFERS, value: "1"}
            - {name: RCLONE_S3_UPLOAD_CONCURRENCY, value: "1"}
            # The next round tries again.
            - {name: RCLONE_RETRIES, value: "1"}
            - {name: RCLONE_LOW_LEVEL_RETRIES, value: "3"}
          securityContext:
            {{- include "fdotap.confined" list | nindent 12 }}
          resources: {{ toJson .Values.uploader.resources }}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: scratch, mountPath: /tmp}
      containers:
        - name: recorder
          {{- include "fdotap.image" . | nindent 10 }}
          command: [fdotap, record, -a]
          args:
            - --rotate={{ int $recorder.rotateSeconds }}
            - --overhead={{ $recorder.overheadPercent }}
            - --output-dir=/state/recordings
            - --max-disk={{ $recorder.maxDisk }}
            - --max-cache={{ $recorder.maxCache }}
            - --metrics=/metrics/fdotap.prom
            - --host-root=/host
            # This names the files, so the disk cap also covers those of an earlier pod.
            - --label=node=$(NODE)
            {{- range $recorder.select }}
            - {{ include "fdotap.literal" (print "--select=" .) }}
            {{- end }}
            {{- range $key, $value := $recorder.labels }}
            - {{ include "fdotap.literal" (printf "--label=%s=%v" $key $value) }}
            {{- end }}
            {{- range $recorder.extraArgs }}
            - {{ include "fdotap.literal" . }}
            {{- end }}
          env:
            - {name: FDOTAP_CACHE_DIR, value: /state/binaries}
            - name: NODE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          securityContext:
            {{- include "fdotap.confined" $recorder.capabilities | nindent 12 }}
            appArmorProfile: {{ toJson $recorder.appArmorProfile }}
          resources: {{ toJson $recorder.resources }}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: metrics, mountPath: /metrics}
            # Only the names of its links are read. The logs that they point to are not mounted.
            - {name: container-names, mountPath: /host/var/log/containers, readOnly: true}
      volumes:
        - name: state
          hostPath: {path: {{ quote $recorder.hostPath }}, type: DirectoryOrCreate}
        - name: metrics
          hostPath: {path: {{ print $recorder.hostPath "/metrics" | quote }}, type: DirectoryOrCreate}
        - name: container-names
          hostPath: {path: /var/log/containers, type: Directory}
        - name: scratch
          emptyDir: {sizeLimit: 16Mi}
