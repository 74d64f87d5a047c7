apiVersion: v2
name: reminder
version: 0.1.0
description: A CronJob and a disruption budget, in whichever APIs the cluster has.
