apiVersion: {{ ternary "batch/v1" "batch/v1beta1" (.Capabilities.APIVersions.Has "batch/v1/CronJob") }}
kind: CronJob
metadata:
  name: {{ .Release.Name }}
spec:
  schedule: {{ quote .Values.schedule }}
  {{- with .Values.timeZone }}
  timeZone: {{ quote . }}
  {{- end }}
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: remind, image: busybox}]
