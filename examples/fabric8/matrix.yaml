versions: [1.20, 1.34]
commands:
  - name: fabric8
    run: [mvn, --batch-mode, test]
    junit: ./target/surefire-reports/TEST-*.xml
    tests:
      "*cronJobsCanBeListed": {knownFailure: {versions: "<1.21", reason: CronJob v1 came in 1.21, message: "404"}}
      "*serviceCanBeReplacedWithoutItsClusterIp":
        knownFailure: {versions: "<1.22", reason: the server does not keep the address, message: clusterIP}
