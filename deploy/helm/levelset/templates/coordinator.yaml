{{- define "levelset.job" -}}
backoffLimit: {{ .Values.coordinator.backoffLimit }}
activeDeadlineSeconds: {{ int64 .Values.coordinator.activeDeadlineSeconds }}
podFailurePolicy:
  rules:
    - action: Ignore
      onPodConditions: [{type: DisruptionTarget, status: "True"}]
    # A failed gate, or wrong flags or data: another try cannot help.
    - action: FailJob
      onExitCodes: {containerName: coordinator, operator: In, values: [1, 2]}
    - action: Count
      onExitCodes: {containerName: coordinator, operator: In, values: [75]}
template:
  metadata: {{- include "levelset.podMetadata" (list . "coordinator") | nindent 4 }}
  spec:
    {{- include "levelset.pod" . | nindent 4 }}
    {{- include "levelset.placement" .Values.coordinator | nindent 4 }}
    restartPolicy: Never
    containers:
      - name: coordinator
        {{- include "levelset.container" . | nindent 8 }}
        {{- if .Values.script }}
        {{- /* Each call of levelset gets the args below. Kubernetes reads $$ as $, and leaves the rest to the shell. */}}
        {{- $preamble := "chart_flags=$*; set --; levelset() { command levelset \"$@\" $chart_flags; }\n" }}
        command: [sh, -c, {{ print $preamble .Values.script | replace "$" "$$" | quote }}, levelset]
        {{- else if .Values.shellFlags }}
        command: [sh, -c, {{ printf "exec levelset \"$@\" %s" (.Values.shellFlags | replace "\n" " ") | quote }}, levelset]
        {{- end }}
        args:
          {{- if not .Values.script }}
          - {{ .Values.command | quote }}
          {{- end }}
          - --config=/config/job.toml
          - --workers={{ include "levelset.name" . }}-workers:7400
          - --worker-wait={{ int64 .Values.coordinator.workerWaitSeconds }}
          {{- with .Values.coordinator.spillSize }}
          {{- include "levelset.spillFlags" . | nindent 10 }}
          {{- end }}
          {{- if not .Values.insecure }}
          - --tls-ca=/access/ca.crt
          - --tls-name={{ .Values.tlsName }}
          {{- end }}
        ports:
          - {name: metrics, containerPort: 9400}
        resources: {{ toJson .Values.coordinator.resources }}
        volumeMounts:
          - {name: config, mountPath: /config, readOnly: true}
          {{- range .Values.volumeMounts }}
          - {{ toJson . }}
          {{- end }}
          {{- if .Values.coordinator.spillSize }}
          - {name: spill, mountPath: /spill}
          {{- end }}
          {{- if not .Values.insecure }}
          - {name: access, mountPath: /access, readOnly: true}
          {{- end }}
    volumes:
      {{- range .Values.volumes }}
      - {{ toJson . }}
      {{- end }}
      {{- with .Values.coordinator.spillSize }}
      - name: spill
        emptyDir: {sizeLimit: {{ include "levelset.text" . | quote }}}
      {{- end }}
      - name: config
        configMap: {name: {{ include "levelset.name" . }}}
      {{- if not .Values.insecure }}
      - name: access
        secret:
          secretName: {{ .Values.accessSecret | quote }}
          items: [{key: token, path: token}, {key: ca.crt, path: ca.crt}]
      {{- end }}
{{- end }}
{{- if not .Values.config }}
{{- fail "set `config` to the job's flags; docs/cluster.md has an example" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "levelset.name" . }}
  labels: {{- include "levelset.labels" . | nindent 4 }}
data:
  job.toml: {{ toToml .Values.config | quote }}
---
apiVersion: batch/v1
{{- if .Values.schedule }}
kind: CronJob
metadata:
  name: {{ include "levelset.name" . }}
  labels: {{- include "levelset.labels" . | nindent 4 }}
spec:
  schedule: {{ .Values.schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec: {{- include "levelset.job" . | nindent 6 }}
{{- else }}
kind: Job
metadata:
  # A Job cannot be changed, so each revision has its own.
  name: {{ include "levelset.name" . }}-{{ .Release.Revision }}
  labels: {{- include "levelset.labels" . | nindent 4 }}
spec: {{- include "levelset.job" . | nindent 2 }}
{{- end }}
