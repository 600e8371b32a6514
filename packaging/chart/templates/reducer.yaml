{{- $reducer := .Values.reducer -}}
{{- $shards := int $reducer.shards -}}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "fdotap.name" . }}-reducer
  labels:
    {{- include "fdotap.labels" . | nindent 4 }}
spec:
  schedule: {{ quote $reducer.schedule }}
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      completionMode: Indexed
      completions: {{ $shards }}
      parallelism: {{ min $shards $reducer.parallelism }}
      backoffLimit: {{ add $shards 3 }}
      activeDeadlineSeconds: {{ int $reducer.deadlineSeconds }}
      # A pod that is still stopping must not work beside its replacement.
      podReplacementPolicy: Failed
      template:
        metadata:
          labels:
            {{- include "fdotap.labels" . | nindent 12 }}
            app.kubernetes.io/component: reducer
        spec:
          {{- include "fdotap.pod" . | nindent 10 }}
          restartPolicy: Never
          nodeSelector: {{ toJson $reducer.nodeSelector }}
          tolerations: {{ toJson $reducer.tolerations }}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            runAsGroup: 65534
            fsGroup: 65534
          containers:
            - name: reducer
              {{- include "fdotap.image" . | nindent 14 }}
              command: [fdotap-fleet, reduce, $(RUN), $(SHARD), {{ quote $shards }}]
              args:
                - {{ include "fdotap.literal" (print "--format=" (join "," $reducer.formats)) }}
                - --require={{ $reducer.require }}
                {{- range $reducer.extraArgs }}
                - {{ include "fdotap.literal" . }}
                {{- end }}
              {{- include "fdotap.store" . | nindent 14 }}
                - name: RUN
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.labels['batch.kubernetes.io/controller-uid']
                - name: SHARD
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
                - name: FDOTAP_DAYS
                  value: {{ int $reducer.days | quote }}
                - name: DEBUGINFOD_URLS
                  value: {{ include "fdotap.literal" (join " " $reducer.debuginfodUrls) }}
              securityContext:
                {{- include "fdotap.confined" list | nindent 16 }}
              resources: {{ toJson $reducer.resources }}
              volumeMounts:
                - {name: scratch, mountPath: /tmp}
          volumes:
            - name: scratch
              emptyDir: {sizeLimit: {{ quote $reducer.scratchSize }}}
