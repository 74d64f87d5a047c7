like: EKS
description: The version has EKS's suffix, and from 1.30 no StorageClass is the default.
source: The Amazon EKS user guide, and its release notes for 1.30.
leavesOut:
  - IAM, the VPC network with its limit on Pods, load balancers, add-ons, Fargate and Auto Mode.
  - The EBS driver, without which `gp2` binds nothing on a real cluster.
versions: ">=1.28"
versionSuffix: -eks-a1b2c3d
defaultStorageClass: false
objects:
  - &gp2 {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: gp2}, provisioner: kubematrix.dev/simulated}
byVersion:
  - versions: "<1.30"
    objects:
      - {<<: *gp2, metadata: {name: gp2, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}
