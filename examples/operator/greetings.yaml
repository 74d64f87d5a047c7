name: greetings
tests:
  - name: a Greeting gets a ConfigMap, which follows it and goes with it
    requires: [controllers]
    steps:
      - create: &greeting {apiVersion: example.kubematrix.dev/v1, kind: Greeting, metadata: {name: a}, spec: {to: Ada}}
      - assert: &map {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {text: "Hello, Ada!"}}
      - patch: {<<: *greeting, spec: {to: Grace}}
      - assert: {<<: *map, data: {text: "Hello, Grace!"}}
      - settles: operator
      - delete: *greeting
      - absent: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}
        timeout: 2m

  - name: the webhook refuses a Greeting for nobody
    steps:
      - create: {<<: *greeting, spec: {to: nobody}}
        expect: {status: 403, message: greet somebody}
