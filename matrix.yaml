versions: all
suites: [suites]
