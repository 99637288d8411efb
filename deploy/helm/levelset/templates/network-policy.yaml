{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "levelset.name" . }}
  labels: {{- include "levelset.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "levelset.labels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              {{- include "levelset.labels" . | nindent 14 }}
              app.kubernetes.io/component: coordinator
      ports: [{port: 7400}]
    {{- with .Values.networkPolicy.metricsFrom }}
    - from: {{ toJson . }}
      ports: [{port: 9400}]
    {{- end }}
{{- end }}
