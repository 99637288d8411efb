apiVersion: v1
kind: Service
metadata:
  name: {{ include "levelset.name" . }}-workers
  labels: {{- include "levelset.labels" . | nindent 4 }}
spec:
  # Headless, so that the name resolves to every ready worker.
  clusterIP: None
  selector:
    {{- include "levelset.labels" . | nindent 4 }}
    app.kubernetes.io/component: worker
  ports:
    - {name: grpc, port: 7400}
    - {name: metrics, port: 9400}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "levelset.name" . }}-workers
  labels: {{- include "levelset.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.workers.replicas }}
  # A coordinator refuses a mix of releases.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "levelset.labels" . | nindent 6 }}
      app.kubernetes.io/component: worker
  template:
    metadata: {{- include "levelset.podMetadata" (list . "worker") | nindent 6 }}
    spec:
      {{- include "levelset.pod" . | nindent 6 }}
      {{- include "levelset.placement" .Values.workers | nindent 6 }}
      containers:
        - name: worker
          {{- include "levelset.container" . | nindent 10 }}
          args:
            - worker
            - "--listen={{ .Values.listenHost }}:7400"
            - --threads={{ .Values.workers.threads }}
            - --memory-limit={{ include "levelset.text" .Values.workers.memoryLimit }}
            {{- with .Values.workers.spillSize }}
            {{- include "levelset.spillFlags" . | nindent 12 }}
            {{- end }}
            {{- if not .Values.insecure }}
            - --tls-cert=/access/tls.crt
            - --tls-key=/access/tls.key
            {{- end }}
          ports:
            - {name: grpc, containerPort: 7400}
            - {name: metrics, containerPort: 9400}
          # The kubelet's gRPC probe cannot speak TLS.
          readinessProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.workers.resources }}
          volumeMounts:
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
            {{- if .Values.workers.spillSize }}
            - {name: spill, mountPath: /spill}
            {{- end }}
            {{- if not .Values.insecure }}
            - {name: access, mountPath: /access, readOnly: true}
            {{- end }}
      volumes:
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
        {{- with .Values.workers.spillSize }}
        - name: spill
          emptyDir: {sizeLimit: {{ include "levelset.text" . | quote }}}
        {{- end }}
        {{- if not .Values.insecure }}
        - name: access
          secret: {secretName: {{ .Values.accessSecret | quote }}}
        {{- end }}
