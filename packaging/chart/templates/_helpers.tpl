{{/* Short enough for a CronJob's name, which may have 52 characters, with its suffix. */}}
{{- define "fdotap.name" -}}
{{ .Release.Name | trunc 43 | trimSuffix "-" }}
{{- end }}

{{- define "fdotap.labels" -}}
app.kubernetes.io/name: fdotap
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* A user's text as an argument or a variable, where Kubernetes would expand $(NAME). */}}
{{- define "fdotap.literal" -}}
{{ toString . | replace "$" "$$" | quote }}
{{- end }}

{{- define "fdotap.image" -}}
{{- $repository := required "set image.repository to where you pushed the image" .Values.image.repository -}}
image: {{ printf "%s:%v" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* No part talks to Kubernetes. */}}
{{- define "fdotap.pod" -}}
serviceAccountName: {{ include "fdotap.name" . | quote }}
automountServiceAccountToken: false
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes the list of capabilities to keep. */}}
{{- define "fdotap.confined" -}}
readOnlyRootFilesystem: true
allowPrivilegeEscalation: false
seccompProfile:
  type: RuntimeDefault
capabilities:
  drop: [ALL]
  add: {{ toJson . }}
{{- end }}

{{/* The store's settings. More entries of `env` may follow. */}}
{{- define "fdotap.store" -}}
{{- $options := dict "type" "s3" "no_check_bucket" "true" -}}
{{- with .Values.store.secret -}}
{{- $_ := set $options "env_auth" "true" -}}
envFrom:
  - secretRef:
      name: {{ quote . }}
{{ end -}}
env:
  - name: FDOTAP_STORE
    {{- $path := required "set store.path to BUCKET or BUCKET/PREFIX" .Values.store.path }}
    value: {{ include "fdotap.literal" (print "store:" (trimPrefix "s3://" $path)) }}
  - name: RCLONE_CONFIG
    value: /dev/null
  {{- range $key, $value := mergeOverwrite $options .Values.store.options }}
  - name: RCLONE_CONFIG_STORE_{{ $key | upper | replace "-" "_" }}
    value: {{ include "fdotap.literal" $value }}
  {{- end }}
{{- end }}
