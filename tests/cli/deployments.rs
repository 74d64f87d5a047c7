//! `deployment` in `start`: a process gets what the Deployment's container would.

use crate::project::{NEWEST, OLDEST, Project};

const DEPLOY: &str = r#"
{apiVersion: v1, kind: Namespace, metadata: {name: op}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot, namespace: op}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: op}, data: {level: high}}
---
{apiVersion: v1, kind: Secret, metadata: {name: keys, namespace: op}, stringData: {word: open-sesame}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: manager, namespace: op}
spec:
  selector: {matchLabels: {app: manager}}
  template:
    metadata: {labels: {app: manager}}
    spec:
      serviceAccountName: robot
      containers:
        - name: manager
          image: none
          command: [/manager, --first]
          args: ["--home=$(HOME_NAMESPACE)"]
          env:
            - {name: HOME_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: WORD, valueFrom: {secretKeyRef: {name: keys, key: word}}}
          volumeMounts:
            - {name: settings, mountPath: /etc/kubematrix-test}
            - {name: settings, mountPath: /kubematrix-test/one, subPath: level}
            - {name: scratch, mountPath: /tmp}
      volumes: [{name: settings, configMap: {name: settings}}, {name: scratch, emptyDir: {}}]
"#;

const MANAGER: &str = r#"account=/var/run/secrets/kubernetes.io/serviceaccount
server=https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT
refusal=$(KUBECONFIG= kubectl -s "$server" --token "$(cat $account/token)" --certificate-authority $account/ca.crt get nodes 2>&1)
echo private >/tmp/kubematrix-test
echo "$* ${#WORD} $(cat /etc/kubematrix-test/level /kubematrix-test/one $account/namespace) $refusal"
[ "${PWD#/tmp/}" = "$PWD" ] || rm -f deploy.yaml
echo "pod $POD"; exec sleep 600"#;

const SUITE: &str = r#"name: s
setup:
  - install: deploy.yaml
  - start:
      name: manager
      deployment: op/manager
      build: [sh, -c, 'echo once$KUBEMATRIX_VERSION >>builds; cp manager "$0"', "${{ bin }}"]
      run: ["${{ bin }}/manager"]
      ready: {log: pod manager}
tests:
  - {name: its Pod is there, steps: [{run: 'kubectl -n op get pod $(sed -n "s/^pod //p" results/logs/$KUBEMATRIX_VERSION*/manager.log)'}]}
"#;

fn project() -> Project {
    let project = Project::new();
    project.write("deploy.yaml", DEPLOY).write("s.yaml", SUITE).script("manager", MANAGER);
    project
}

#[test]
fn a_process_gets_its_containers_account_arguments_variables_and_files_and_the_machine_gets_none() {
    let project = project();
    project.run(&["run", "s.yaml", "--versions", &format!("{OLDEST},{NEWEST}")]).exits(0);
    for version in [OLDEST, NEWEST] {
        let logs = glob::glob(&project.path(&format!("results/logs/{version}*/manager.log")).to_string_lossy());
        let seen = std::fs::read_to_string(logs.unwrap().next().unwrap().unwrap()).unwrap();
        assert!(seen.starts_with("--first --home=op 11 highhighop "), "{seen}");
        assert!(seen.contains(r#"User "system:serviceaccount:op:robot" cannot list"#), "{seen}");
    }
    assert_eq!(project.read("builds"), "once\n");
    assert_eq!(project.read("deploy.yaml"), DEPLOY);
    for path in ["/etc/kubematrix-test", "/kubematrix-test", "/tmp/kubematrix-test"] {
        assert!(!std::path::Path::new(path).exists(), "{path}");
    }
    assert_eq!(std::fs::read_dir(project.temporary()).unwrap().count(), 0);
}

#[test]
fn a_deployment_that_could_not_start_fails_and_a_broken_build_is_no_verdict() {
    let probe = "readinessProbe: {httpGet: {port: 8081}}\n          image:";
    let cases = [
        ("key: word", "key: other", "the Secret keys has no key other"),
        ("configMap: {name: settings}", "configMap: {name: setings}", "there is no ConfigMap setings"),
        ("serviceAccountName: robot", "serviceAccountName: nobody", "no token for op/nobody"),
        ("name: manager, namespace", "name: other, namespace", "no Deployment op/manager"),
        ("      volumes:", "        - {name: proxy, image: none}\n      volumes:", "name one with `container`"),
        ("image:", probe, "it is not ready"),
    ];
    let project = project();
    let start = "{start: {name: m, deployment: op/manager, run: ./manager}, timeout: 3s}";
    let mut suite = "name: s\ntests:\n".to_owned();
    for (index, (old, new, _)) in cases.iter().enumerate() {
        let own = |text: &str| text.replace(": op", &format!(": op{index}"));
        let deploy = DEPLOY.replace(old, new).replace("metadata.name}", "metadata.namespace}");
        project.write(&format!("{index}.yaml"), own(&deploy));
        suite += &format!("  - {{name: t{index}, steps: [{{install: {index}.yaml}}, {}]}}\n", own(start));
    }
    suite += "  - {name: build, steps: [{start: {name: m, build: 'echo no such type; exit 2', run: ./manager}}]}\n";
    project
        .write("s.yaml", suite)
        .run(&["run", "s.yaml", "--versions", NEWEST])
        .exits(3)
        .says("no such type");
    let cells = project.cells();
    for (index, (cell, (.., message))) in cells.iter().zip(cases).enumerate() {
        assert!(
            cell.status == "failed" && cell.message().contains(&message.replace("op/", &format!("op{index}/"))),
            "{cell:?}"
        );
    }
    assert_eq!(cells[cases.len()].status, "error");
}
