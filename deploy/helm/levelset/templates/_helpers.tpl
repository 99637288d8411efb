{{/* Short enough for a CronJob's name, and for a suffix on a Service's. */}}
{{- define "levelset.name" -}}
{{ printf "%s-levelset" .Release.Name | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "levelset.labels" -}}
app.kubernetes.io/name: levelset
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* A scalar as text. Helm reads each number of a values file as a float, and would print 1.23456789012e+11. */}}
{{- define "levelset.text" -}}
{{ if kindIs "float64" . }}{{ toJson . }}{{ else if not (kindIs "invalid" .) }}{{ . }}{{ end }}
{{- end }}

{{/* It takes the root and a component's name. The chart's own labels win, since its selectors need them. */}}
{{- define "levelset.podMetadata" -}}
{{- $root := index . 0 -}}
labels:
  {{- include "levelset.labels" $root | nindent 2 }}
  app.kubernetes.io/component: {{ index . 1 }}
  {{- $own := list "app.kubernetes.io/name" "app.kubernetes.io/instance" "app.kubernetes.io/component" }}
  {{- range $name, $value := $root.Values.podLabels }}
  {{- if not (has $name $own) }}
  {{ $name | quote }}: {{ include "levelset.text" $value | quote }}
  {{- end }}
  {{- end }}
{{- with $root.Values.podAnnotations }}
annotations:
  {{- range $name, $value := . }}
  {{ $name | quote }}: {{ include "levelset.text" $value | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{/* It takes a component's values. */}}
{{- define "levelset.placement" -}}
nodeSelector: {{ toJson .nodeSelector }}
tolerations: {{ toJson .tolerations }}
affinity: {{ toJson .affinity }}
{{- end }}

{{/*
It takes a quantity. The kubelet does not count spill files, which have no name, so the program keeps to the size itself.
To Kubernetes 50G is 50 * 10^9 bytes, and to the program 50 * 2^30, so such a size is passed in bytes.
*/}}
{{- define "levelset.spillFlags" -}}
{{- $size := include "levelset.text" . -}}
{{- with get (dict "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12) (regexFind "[A-Za-z]*$" $size) -}}
{{- $size = mulf . (regexFind "^[0-9.]+" $size) | int64 -}}
{{- end -}}
- --spill-dir=/spill
- --spill-limit={{ $size }}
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
securityContext: {{ toJson .Values.podSecurityContext }}
{{- end }}

{{- define "levelset.container" -}}
image: {{ .Values.image | quote }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
env:
  - {name: LEVELSET_LOG_FORMAT, value: json}
  - {name: LEVELSET_METRICS_LISTEN, value: "{{ .Values.listenHost }}:9400"}
  - {name: LEVELSET_TERMINATION_LOG, value: /dev/termination-log}
  {{- if .Values.insecure }}
  - {name: LEVELSET_INSECURE, value: "true"}
  {{- else }}
  - {name: LEVELSET_TOKEN_FILE, value: /access/token}
  {{- end }}
  {{- range $name, $value := .Values.env }}
  - {name: {{ $name | quote }}, value: {{ include "levelset.text" $value | quote }}}
  {{- end }}
{{- with .Values.credentialsSecret }}
envFrom:
  - secretRef: {name: {{ . | quote }}}
{{- end }}
{{- end }}
