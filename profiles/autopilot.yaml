extends: gke
like: GKE Autopilot
description: As `gke`, with no access to the host, a fixed list of capabilities, and no writes in kube-system.
source: Google's page on Autopilot's security measures, and the errors that its users report. The rules run as admission policies.
leavesOut:
  - The resource requests that it adds and adjusts.
  - Its limits on node selectors, webhooks, sysctls and external IPs.
  - The exceptions for partners' workloads.
versions: ">=1.30"
objects:
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: {name: autopilot-workloads}
    spec:
      matchConstraints:
        resourceRules:
          - apiGroups: ["", apps, batch]
            apiVersions: [v1]
            operations: [CREATE, UPDATE]
            resources: [pods, replicationcontrollers, deployments, replicasets, statefulsets, daemonsets, jobs, cronjobs]
      variables:
        - name: pod
          expression: >-
            request.kind.kind == 'Pod' ? object.spec :
            request.kind.kind == 'CronJob' ? object.spec.jobTemplate.spec.template.spec : object.spec.template.spec
        - name: containers
          expression: variables.pod.containers + variables.pod.?initContainers.orValue([])
        - name: allowed
          expression: >-
            ['AUDIT_WRITE', 'CHOWN', 'DAC_OVERRIDE', 'FOWNER', 'FSETID', 'KILL', 'MKNOD', 'NET_BIND_SERVICE', 'NET_RAW',
            'SETFCAP', 'SETGID', 'SETPCAP', 'SETUID', 'SYS_CHROOT', 'SYS_PTRACE']
        - name: hostNamespaces
          expression: >-
            (variables.pod.?hostNetwork.orValue(false) ? ['hostNetwork'] : []) +
            (variables.pod.?hostPID.orValue(false) ? ['hostPID'] : []) +
            (variables.pod.?hostIPC.orValue(false) ? ['hostIPC'] : [])
        - name: privileged
          expression: variables.containers.filter(c, c.?securityContext.?privileged.orValue(false))
        - name: withHostPort
          expression: variables.containers.filter(c, c.?ports.orValue([]).exists(p, p.?hostPort.orValue(0) > 0))
        - name: withCapability
          expression: >-
            variables.containers.filter(c, c.?securityContext.?capabilities.?add.orValue([]).exists(a, !(a in variables.allowed)))
        - name: hostPaths
          expression: >-
            variables.pod.?volumes.orValue([]).filter(v, has(v.hostPath) && variables.containers.exists(c,
            c.?volumeMounts.orValue([]).exists(m, m.name == v.name &&
            !(m.?readOnly.orValue(false) && (v.hostPath.path + '/').startsWith('/var/log/')))))
      validations:
        - expression: size(variables.hostNamespaces) == 0
          messageExpression: "'[denied by autogke-disallow-hostnamespaces] ' + variables.hostNamespaces[0] + ' is not allowed'"
          reason: Forbidden
        - expression: size(variables.privileged) == 0
          messageExpression: "'[denied by autogke-disallow-privilege] securityContext.privileged is not allowed, in the container ' + variables.privileged[0].name"
          reason: Forbidden
        - expression: size(variables.withHostPort) == 0
          messageExpression: "'[denied by autogke-no-host-port] hostPort is not allowed, in the container ' + variables.withHostPort[0].name"
          reason: Forbidden
        - expression: size(variables.withCapability) == 0
          messageExpression: >-
            '[denied by autogke-default-linux-capabilities] securityContext.capabilities.add has ' +
            variables.withCapability[0].securityContext.capabilities.add.filter(a, !(a in variables.allowed))[0] +
            ', which is not allowed, in the container ' + variables.withCapability[0].name
          reason: Forbidden
        - expression: size(variables.hostPaths) == 0
          messageExpression: >-
            '[denied by autogke-no-write-mode-hostpath] the hostPath volume ' + variables.hostPaths[0].name +
            ' must be under /var/log/ and be mounted read-only'
          reason: Forbidden
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: {name: autopilot-workloads}
    spec: {policyName: autopilot-workloads, validationActions: [Deny]}
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: {name: autopilot-managed-namespace}
    spec:
      matchConstraints:
        namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
        resourceRules:
          - {apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: ["*"], scope: Namespaced}
      validations:
        # A binding to the role that extension API servers need is let through, since KEDA installs there with one.
        - expression: >-
            request.userInfo.username in ['system:apiserver', 'system:kube-controller-manager', 'system:kube-scheduler'] ||
            (request.kind.kind == 'RoleBinding' &&
            (object == null ? oldObject : object).roleRef.name == 'extension-apiserver-authentication-reader')
          message: the namespace kube-system is managed, and may not be written to
          reason: Forbidden
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    metadata: {name: autopilot-managed-namespace}
    spec: {policyName: autopilot-managed-namespace, validationActions: [Deny]}
