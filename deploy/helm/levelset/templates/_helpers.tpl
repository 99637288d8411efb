{{/* Short enough for a CronJob's name, and for a suffix on a Service's. */}}
{{- define "levelset.name" -}}
{{ printf "%s-levelset" .Release.Name | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "levelset.labels" -}}
app.kubernetes.io/name: levelset
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "levelset.pod" -}}
# Kubernetes would otherwise set a LEVELSET_* variable for each Service of a like name.
enableServiceLinks: false
automountServiceAccountToken: false
{{- with .Values.serviceAccountName }}
serviceAccountName: {{ . | quote }}
{{- end }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
securityContext:
  runAsNonRoot: true
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "levelset.container" -}}
image: {{ .Values.image | quote }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
env:
  - {name: LEVELSET_LOG_FORMAT, value: json}
  - {name: LEVELSET_METRICS_LISTEN, value: "0.0.0.0:9400"}
  - {name: LEVELSET_TERMINATION_LOG, value: /dev/termination-log}
  {{- if .Values.insecure }}
  - {name: LEVELSET_INSECURE, value: "true"}
  {{- else }}
  - {name: LEVELSET_TOKEN_FILE, value: /access/token}
  {{- end }}
  {{- range $name, $value := .Values.env }}
  - {name: {{ $name | quote }}, value: {{ $value | quote }}}
  {{- end }}
{{- with .Values.credentialsSecret }}
envFrom:
  - secretRef: {name: {{ . | quote }}}
{{- end }}
{{- end }}
