//! Finding Chainsaw's tests. `tests/go/` runs them.

use crate::project::Project;

const MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";

fn test(name: &str) -> String {
    format!("apiVersion: chainsaw.kyverno.io/v1alpha1\nkind: Test\nmetadata: {{name: {name}}}\n")
}

#[test]
fn tests_are_found_as_chainsaw_finds_them() {
    let project = Project::new();
    project.write("e2e/a/00-install.yaml", MAP).write("e2e/a/chainsaw-test.yaml", test("a"));
    project.write("e2e/a/deep/chainsaw-test.yml", format!("{}---\n{}", test("a"), test("b")));
    project.write("e2e/numbered/01-assert.yaml", MAP).write("e2e/data/map.yaml", MAP);
    for (path, found) in
        [("e2e", "e2e: 4 tests"), ("e2e/a", "e2e/a: 3 tests"), ("e2e/a/chainsaw-test.yaml", "e2e/a: 1 test")]
    {
        project.run(&["validate", path]).exits(0).says(found);
    }
    project.write("matrix.yaml", "suites: [e2e]\nchainsaw: {tests: {numberd: {skip: no}}}");
    project.run(&["validate"]).exits(2).says("matrix.yaml:2").says("did you mean `numbered`?");
    project.write("matrix.yaml", "chainsaw: {args: [--test-file=x]}");
    project.run(&["validate", "e2e"]).exits(2).says("`--test-file` cannot be passed");
}

#[test]
fn a_test_under_another_name_needs_the_configuration_that_names_it() {
    let project = Project::new();
    project.write("e2e/a/01-test.yaml", test("a"));
    project
        .run(&["validate", "e2e"])
        .exits(2)
        .says("01-test.yaml: Chainsaw would not find this test");
    let config = |spec| format!("apiVersion: chainsaw.kyverno.io/v1alpha2\nkind: Configuration\nspec: {spec}\n");
    project.write("other.yaml", config("{discovery: {testFile: 01-test}}"));
    project.run(&["validate", "other.yaml", "e2e"]).exits(0).says("e2e: 1 test");
    project.write("other.yaml", config("{discovery: all}"));
    project
        .run(&["validate", "other.yaml", "e2e"])
        .exits(2)
        .says("other.yaml:1")
        .says("spec.discovery");
    project.write("e2e/.chainsaw.yaml", config("{execution: {parallel: many}}"));
    project
        .run(&["validate", "e2e/a"])
        .exits(2)
        .says(".chainsaw.yaml:1")
        .says("spec.execution.parallel");
    project.write("e2e/.chainsaw.yaml", config("{discovery: {testFile: 01-test}}"));
    project
        .write("plain/chainsaw-test.yaml", test("b"))
        .write("plain/more/chainsaw-test.yaml", test("c"));
    project.run(&["validate", "."]).exits(0).says("e2e: 1 test").says(": 2 tests");
}

#[test]
fn a_directory_that_kuttl_lists_stays_kuttls() {
    let project = Project::new();
    project
        .write("cases/a/00-install.yaml", MAP)
        .write("cases/a/chainsaw-test.yaml", test("a"));
    let suite = "apiVersion: kuttl.dev/v1beta1\nkind: TestSuite\nmetadata: {name: kuttl}\ntestDirs: [cases]\n";
    project.write("kuttl-test.yaml", suite);
    project.run(&["validate", "cases"]).exits(2).says("this is a Chainsaw test");
    project.write("kuttl-test.yaml", format!("{suite}ignoreFiles: [chainsaw-*]\n"));
    project.run(&["validate", "cases"]).exits(0).says("suite kuttl: 1 test");

    project
        .write("all/kuttl/a/00-install.yaml", MAP)
        .write("all/b/chainsaw-test.yaml", test("b"));
    project.write("kuttl-test.yaml", suite.replace("cases", "all/kuttl"));
    project
        .run(&["validate", "all"])
        .exits(0)
        .says("all: 1 test")
        .says("all/kuttl has KUTTL's tests");
    assert!(
        !project
            .run(&["validate", "all", "kuttl-test.yaml"])
            .exits(0)
            .stderr
            .contains("KUTTL's tests")
    );

    project
        .write("both/test/kuttl-test.yaml", suite)
        .write("both/test/cases/a/00-install.yaml", MAP);
    project.write("both/test/chainsaw/a/chainsaw-test.yaml", test("a"));
    project.run(&["validate", "both"]).exits(0).says("both: 1 test");
}

#[test]
fn suites_outside_the_project_are_named_from_the_given_path() {
    let project = Project::new();
    for dir in ["../repo/a/e2e", "../repo/b/e2e"] {
        project
            .write(&format!("{dir}/.chainsaw.yaml"), "apiVersion: chainsaw.kyverno.io/v1alpha2\nkind: Configuration\n");
        project.write(&format!("{dir}/t/chainsaw-test.yaml"), test("t"));
    }
    project
        .run(&["validate", "../repo"])
        .exits(0)
        .says("repo/a/e2e: 1 test")
        .says("repo/b/e2e: 1 test");
}
