//! Pairs each of a project's Deployments with the program that it runs.

use std::path::Path;

use itertools::Itertools;
use kube::ResourceExt;

use super::{bundle::Bundle, dockerfile::Dockerfile, program::Program};
use crate::{
    host::find_program,
    model::Problem,
    starter::{list, scalar},
    steps::{NamespacedName, deployment::PodContainer},
};

const WRAPPERS: [&str; 6] = ["sh", "bash", "env", "tini", "dumb-init", "catatonit"];
const BY_HAND: &str = "write its `start` step by hand, as docs/controllers.md shows";

pub(super) struct Manager {
    /// The name of its `start` step.
    pub name: String,
    pub deployment: NamespacedName,
    pub account: String,
    pub program: Program,
    /// Set if the Pod has several.
    container: Option<String>,
    /// Set if the container's own would not do.
    args: Option<Vec<String>>,
}

impl Manager {
    pub fn all(
        root: &Path,
        bundle: &Bundle,
        programs: &[Program],
        dockerfile: Option<&Dockerfile>,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Self>, Problem> {
        let containers = bundle.controllers();
        let named = |container: &PodContainer| {
            programs
                .iter()
                .filter(|program| names_of(container).contains(&program.name))
                .exactly_one()
                .ok()
        };
        let mut pairs = containers
            .iter()
            .filter_map(|container| Some((container, Some(named(container)?))))
            .collect_vec();
        if pairs.is_empty() {
            // One image may serve several Deployments, by their arguments.
            if !containers.iter().map(|one| &one.container.image).all_equal() {
                let names = containers.iter().map(|one| one.pod.name_any()).join(", ");
                return Err(Problem::new(format!(
                    "it is not clear which of the Deployments {names} the project builds"
                ))
                .hint(BY_HAND));
            }
            let only = programs
                .iter()
                .exactly_one()
                .ok()
                .or_else(|| programs.iter().filter(|one| one.is_likely).exactly_one().ok());
            if only.is_none() && !programs.is_empty() {
                let names = programs.iter().map(|program| &program.shown).join(" or ");
                return Err(Problem::new(format!("it is not clear whether it runs {names}")).hint(BY_HAND));
            }
            pairs.extend(containers.iter().map(|container| (container, only)));
        }
        for container @ PodContainer { pod, spec, .. } in &containers {
            let name = pod.name_any();
            if !pairs.iter().any(|(paired, _)| std::ptr::eq(*paired, container)) {
                warnings
                    .push(format!("the Deployment {name} is left out, since it is not clear what it runs; {BY_HAND}"));
            } else if spec.init_containers.iter().flatten().next().is_some() {
                warnings.push(format!(
                    "the init containers of {name} are not run; if it needs their work, add steps that do it"
                ));
            }
        }
        let manager = |(container, program): &(&PodContainer, Option<&Program>)| {
            bundle.check_references(container)?;
            let name = if pairs.len() == 1 { "manager".to_owned() } else { container.pod.name_any() };
            Self::new(root, name, container, *program, dockerfile)
        };
        pairs.iter().map(manager).collect()
    }

    /// With no `program`, the image's own command is run on the project's files.
    fn new(
        root: &Path,
        name: String,
        own: &PodContainer,
        program: Option<&Program>,
        dockerfile: Option<&Dockerfile>,
    ) -> Result<Self, Problem> {
        let [command, given] =
            [&own.container.command, &own.container.args].map(|words| words.clone().unwrap_or_default());
        let of_image = dockerfile
            .filter(|_| command.is_empty())
            .map(|file| file.words(&given))
            .unwrap_or_default();
        let first = command.first().or(of_image.first()).map(|word| base_name(word));
        let in_project = |words: &[String]| {
            words
                .iter()
                .map(|word| dockerfile.map_or_else(|| word.clone(), |file| file.in_project(word)))
                .collect_vec()
        };
        let mut args = None;
        let program = match program {
            Some(_) if let Some(wrapper) = first.filter(|name| WRAPPERS.contains(name)) => {
                return Err(Problem::new(format!("its container starts the program through `{wrapper}`")).hint(BY_HAND));
            }
            Some(program) => {
                Program { run: [&program.run[..], of_image.get(1..).unwrap_or_default()].concat(), ..program.clone() }
            }
            None => {
                let run = in_project(if command.is_empty() { &of_image } else { &command[..1] });
                let rest = [command.get(1..).unwrap_or_default(), &given].concat();
                args = Some(in_project(&rest)).filter(|mapped| *mapped != rest);
                let tool = run.first().ok_or_else(|| {
                    Problem::new("neither its container nor a Dockerfile says what it runs").hint(BY_HAND)
                })?;
                if !tool.starts_with("./") && find_program(tool).is_none() {
                    return Err(Problem::new(format!("it runs `{tool}`, which is not on PATH"))
                        .hint(format!("install that and run `init` again, or {BY_HAND}")));
                }
                let shown = format!("`{}`", shell_words::join(&run));
                if !run
                    .iter()
                    .chain(&in_project(&rest))
                    .tuple_windows()
                    .any(|(flag, name)| flag == "-m" && is_module(root, name))
                    && !run
                        .iter()
                        .chain(&in_project(&rest))
                        .any(|word| Path::new(word).is_relative() && root.join(word).is_file())
                {
                    return Err(
                        Problem::new(format!("it runs {shown}, which names none of the project's files")).hint(BY_HAND)
                    );
                }
                Program { shown, run, ..Program::default() }
            }
        };
        let deployment =
            NamespacedName { namespace: own.pod.namespace().unwrap_or_default(), name: own.pod.name_any() };
        let container = (own.spec.containers.len() > 1).then(|| own.container.name.clone());
        Ok(Self { name, deployment, account: own.account().to_owned(), program, container, args })
    }

    pub fn start_step(&self) -> String {
        let Self { name, deployment, program: Program { build, run, .. }, container, args, .. } = self;
        let keys = [
            ("name", Some(scalar(name))),
            ("deployment", Some(scalar(&deployment.to_string()))),
            ("container", container.as_deref().map(scalar)),
            ("build", (!build.is_empty()).then(|| list(build))),
            ("run", Some(list(run))),
            ("args", args.as_deref().map(list)),
        ];
        let keys = keys
            .into_iter()
            .filter_map(|(key, value)| Some(format!("      {key}: {}\n", value?)))
            .join("");
        format!("  - start:\n{keys}    timeout: 2m\n")
    }
}

/// What the container's program may be called.
fn names_of(PodContainer { container, .. }: &PodContainer) -> Vec<String> {
    let image = container.image.as_deref().and_then(|image| base_name(image).split([':', '@']).next());
    let command = container.command.iter().flatten().next().map(|word| base_name(word));
    [command, image, Some(&container.name)].into_iter().flatten().map(str::to_owned).collect()
}

/// Whether Python finds the module from `root`.
fn is_module(root: &Path, name: &str) -> bool {
    let path = root.join(name.replace('.', "/"));
    path.is_dir() || path.with_extension("py").is_file()
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
