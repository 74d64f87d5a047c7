versions: [1.20, 1.34]
commands:
  - name: python client
    run: [pytest, -p, "no:cacheprovider", "--junitxml={out}/report.xml"]
    junit: report.xml
