like: OpenShift
description: Security context constraints admit Pods and fill in their defaults, owner references need permission, and the Route and SCC APIs are served.
source: >-
  The SCCs and their roles follow openshift/cluster-kube-apiserver-operator for 4.13 to 4.22. kubematrix imitates the admission of
  openshift/apiserver-library-go, and has been compared with it.
leavesOut:
  - Every other API, such as Projects, ImageStreams, DeploymentConfigs and monitoring.coreos.com. Routes are stored and never served.
  - A range of its own for each namespace. All have the same one, `default` too, which a real cluster exempts.
  - SCC admission of a Pod's updates and of exec, and the validation of an SCC beyond its strategies.
  - Serving certificates for Services, and the warnings of Pod Security.
  - What an image does when it runs as a random user.
versions: ">=1.26"
securityContextConstraints: true
admissionPlugins:
  OwnerReferencesPermissionEnforcement:
namespaces:
  # Not the range of a new cluster's first projects, which some charts have come to rely on.
  - annotations:
      openshift.io/sa.scc.uid-range: 1007310000/10000
      openshift.io/sa.scc.supplemental-groups: 1007310000/10000
      openshift.io/sa.scc.mcs: s0:c86,c0
    objects:
      - {apiVersion: v1, kind: ConfigMap, metadata: {name: openshift-service-ca.crt}, data: {service-ca.crt: ""}}
objects:
  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: routes.route.openshift.io}
    spec:
      group: route.openshift.io
      scope: Namespaced
      names: {kind: Route, plural: routes}
      versions:
        - name: v1
          served: true
          storage: true
          subresources: {status: {}}
          schema:
            openAPIV3Schema:
              type: object
              required: [spec]
              properties:
                status: &any {type: object, x-kubernetes-preserve-unknown-fields: true}
                spec:
                  <<: *any
                  required: [to]
                  properties:
                    to: {<<: *any, required: [name], properties: {name: {type: string, minLength: 1}}}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: "system:openshift:aggregate-to-edit", labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}}
    rules: [{apiGroups: [route.openshift.io], resources: [routes, routes/custom-host], verbs: [create, delete, deletecollection, get, list, patch, update, watch]}]

  - apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata: {name: securitycontextconstraints.security.openshift.io}
    spec:
      group: security.openshift.io
      scope: Cluster
      names: {kind: SecurityContextConstraints, plural: securitycontextconstraints, singular: securitycontextconstraints, shortNames: [scc]}
      versions:
        - name: v1
          served: true
          storage: true
          schema:
            openAPIV3Schema:
              type: object
              required: [runAsUser, seLinuxContext]
              properties:
                priority: {type: integer, format: int32, nullable: true}
                allowHostDirVolumePlugin: &flag {type: boolean, nullable: true}
                allowHostIPC: *flag
                allowHostNetwork: *flag
                allowHostPID: *flag
                allowHostPorts: *flag
                allowPrivilegeEscalation: *flag
                allowPrivilegedContainer: *flag
                defaultAllowPrivilegeEscalation: *flag
                readOnlyRootFilesystem: *flag
                allowedCapabilities: &words {type: array, items: &word {type: string}, nullable: true}
                allowedUnsafeSysctls: *words
                defaultAddCapabilities: *words
                forbiddenSysctls: *words
                groups: *words
                requiredDropCapabilities: *words
                seccompProfiles: *words
                users: *words
                volumes: *words
                allowedFlexVolumes: {type: array, nullable: true, items: {type: object, required: [driver], properties: {driver: *word}}}
                userNamespaceLevel: {type: string, enum: [AllowHostLevel, RequirePodLevel]}
                runAsUser:
                  type: object
                  required: [type]
                  properties:
                    type: {type: string, enum: [MustRunAs, MustRunAsRange, MustRunAsNonRoot, RunAsAny]}
                    uid: &id {type: integer, format: int64}
                    uidRangeMin: *id
                    uidRangeMax: *id
                seLinuxContext:
                  type: object
                  required: [type]
                  properties:
                    type: &strategy {type: string, enum: [MustRunAs, RunAsAny]}
                    seLinuxOptions: {type: object, properties: {level: *word, role: *word, type: *word, user: *word}}
                fsGroup: &groups
                  type: object
                  nullable: true
                  properties:
                    type: *strategy
                    ranges: {type: array, items: {type: object, properties: {min: *id, max: *id}}}
                supplementalGroups: *groups

  - &restricted
    apiVersion: security.openshift.io/v1
    kind: SecurityContextConstraints
    metadata: {name: restricted}
    runAsUser: {type: MustRunAsRange}
    seLinuxContext: &must {type: MustRunAs}
    fsGroup: *must
    supplementalGroups: &free {type: RunAsAny}
    requiredDropCapabilities: [KILL, MKNOD, SETUID, SETGID]
    volumes: [configMap, csi, downwardAPI, emptyDir, ephemeral, image, persistentVolumeClaim, projected, secret]
  - &restricted-v2
    <<: *restricted
    metadata: {name: restricted-v2}
    allowPrivilegeEscalation: false
    allowedCapabilities: [NET_BIND_SERVICE]
    requiredDropCapabilities: [ALL]
    seccompProfiles: [runtime/default]
  - {<<: *restricted, metadata: {name: nonroot}, runAsUser: {type: MustRunAsNonRoot}, fsGroup: *free}
  - {<<: *restricted-v2, metadata: {name: nonroot-v2}, runAsUser: {type: MustRunAsNonRoot}, fsGroup: *free}
  - {<<: *restricted, metadata: {name: hostnetwork}, allowHostNetwork: true, allowHostPorts: true, supplementalGroups: *must}
  - {<<: *restricted-v2, metadata: {name: hostnetwork-v2}, allowHostNetwork: true, allowHostPorts: true, supplementalGroups: *must}
  - <<: *restricted
    metadata: {name: anyuid}
    priority: 10
    groups: ["system:cluster-admins"]
    runAsUser: *free
    fsGroup: *free
    requiredDropCapabilities: [MKNOD]
  - &hostmount
    <<: *restricted
    metadata: {name: hostmount-anyuid}
    runAsUser: *free
    fsGroup: *free
    requiredDropCapabilities: [MKNOD]
    allowHostDirVolumePlugin: true
    volumes: [configMap, csi, downwardAPI, emptyDir, ephemeral, hostPath, image, nfs, persistentVolumeClaim, projected, secret]
  - &hostaccess
    <<: *restricted
    metadata: {name: hostaccess}
    allowHostDirVolumePlugin: true
    allowHostIPC: true
    allowHostNetwork: true
    allowHostPID: true
    allowHostPorts: true
  - <<: *hostaccess
    metadata: {name: privileged}
    groups: ["system:cluster-admins", "system:nodes", "system:masters"]
    allowPrivilegedContainer: true
    runAsUser: *free
    seLinuxContext: *free
    fsGroup: *free
    requiredDropCapabilities: []
    allowedCapabilities: ["*"]
    allowedUnsafeSysctls: ["*"]
    seccompProfiles: ["*"]
    volumes: ["*"]

  - &role
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: "system:openshift:scc:restricted"}
    rules: [&use {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], verbs: [use], resourceNames: [restricted]}]
  - {<<: *role, metadata: {name: "system:openshift:scc:restricted-v2"}, rules: [{<<: *use, resourceNames: [restricted-v2]}]}
  - {<<: *role, metadata: {name: "system:openshift:scc:nonroot"}, rules: [{<<: *use, resourceNames: [nonroot]}]}
  - {<<: *role, metadata: {name: "system:openshift:scc:nonroot-v2"}, rules: [{<<: *use, resourceNames: [nonroot-v2]}]}
  - {<<: *role, metadata: {name: "system:openshift:scc:hostnetwork"}, rules: [{<<: *use, resourceNames: [hostnetwork]}]}
  - {<<: *role, metadata: {name: "system:openshift:scc:hostnetwork-v2"}, rules: [{<<: *use, resourceNames: [hostnetwork-v2]}]}
  - {<<: *role, metadata: {name: "system:openshift:scc:anyuid"}, rules: [{<<: *use, resourceNames: [anyuid]}]}
  - {<<: *role, metadata: {name: "system:openshift:scc:hostmount"}, rules: [{<<: *use, resourceNames: [hostmount]}]}
  - {<<: *role, metadata: {name: "system:openshift:scc:hostmount-anyuid"}, rules: [{<<: *use, resourceNames: [hostmount-anyuid]}]}
  - {<<: *role, metadata: {name: "system:openshift:scc:hostaccess"}, rules: [{<<: *use, resourceNames: [hostaccess]}]}
  - {<<: *role, metadata: {name: "system:openshift:scc:privileged"}, rules: [{<<: *use, resourceNames: [privileged]}]}
  - &binding
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: "system:openshift:scc:restricted-v2"}
    roleRef: {kind: ClusterRole, name: "system:openshift:scc:restricted-v2"}
    subjects: [{kind: Group, name: "system:authenticated"}]
byVersion:
  - versions: ">=1.30"
    objects:
      - {<<: *hostmount, metadata: {name: hostmount-anyuid-v2}, seLinuxContext: *free}
      - {<<: *role, metadata: {name: "system:openshift:scc:hostmount-anyuid-v2"}, rules: [{<<: *use, resourceNames: [hostmount-anyuid-v2]}]}
  - versions: ">=1.33"
    objects:
      - <<: *restricted-v2
        metadata: {name: restricted-v3}
        userNamespaceLevel: RequirePodLevel
        runAsUser: {type: MustRunAsRange, uidRangeMin: 1000, uidRangeMax: 65534}
        fsGroup: &unprivileged {type: MustRunAs, ranges: [{min: 1000, max: 65534}]}
        supplementalGroups: *unprivileged
      - <<: *restricted
        metadata: {name: nested-container}
        userNamespaceLevel: RequirePodLevel
        runAsUser: {type: MustRunAsRange, uidRangeMin: 0, uidRangeMax: 65534}
        seLinuxContext: {type: MustRunAs, seLinuxOptions: {type: container_engine_t}}
        fsGroup: &mapped {type: MustRunAs, ranges: [{min: 0, max: 65534}]}
        supplementalGroups: *mapped
        requiredDropCapabilities: []
        allowedCapabilities: [SETUID, SETGID]
        seccompProfiles: ["*"]
      - {<<: *role, metadata: {name: "system:openshift:scc:restricted-v3"}, rules: [{<<: *use, resourceNames: [restricted-v3]}]}
      - {<<: *role, metadata: {name: "system:openshift:scc:nested-container"}, rules: [{<<: *use, resourceNames: [nested-container]}]}
      - <<: *binding
        metadata: {name: "system:openshift:scc:restricted-v3"}
        roleRef: {kind: ClusterRole, name: "system:openshift:scc:restricted-v3"}
