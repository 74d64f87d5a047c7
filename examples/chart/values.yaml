schedule: 0 9 * * *
# CronJobs keep this from 1.25. Older servers drop it without a word, or have helm refuse it.
timeZone: ""
