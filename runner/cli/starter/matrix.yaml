# One column for each minor from 1.30 on. `kubematrix versions` lists what is on offer.
versions: ">=1.30"
suites: [suites]
