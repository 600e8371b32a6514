apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "fdotap.name" . | quote }}
  labels:
    {{- include "fdotap.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
