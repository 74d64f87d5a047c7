//! The command of a project's image.

use std::{
    fs,
    path::{Path, PathBuf},
};

#[derive(Default)]
pub(super) struct Dockerfile {
    root: PathBuf,
    entrypoint: Vec<String>,
    cmd: Vec<String>,
    workdir: PathBuf,
    /// Each path in the image, with the project's path that is copied there.
    copies: Vec<(PathBuf, PathBuf)>,
}

impl Dockerfile {
    /// `None` unless the last stage says what to run.
    pub fn read(root: &Path) -> Option<Self> {
        let text = fs::read_to_string(root.join("Dockerfile")).ok()?;
        Some(Self::parse(&text, root)).filter(|file| !file.words(&[]).is_empty())
    }

    fn parse(text: &str, root: &Path) -> Self {
        let new = || Self { root: root.to_owned(), workdir: "/".into(), ..Self::default() };
        let mut stage = new();
        for line in text.replace("\r\n", "\n").replace("\\\n", " ").lines() {
            let (instruction, rest) = line.trim().split_once(char::is_whitespace).unwrap_or_default();
            let words: Vec<String> = serde_json::from_str(rest)
                .ok()
                .or_else(|| shell_words::split(rest).ok())
                .unwrap_or_default();
            let needs_shell = !rest.trim_start().starts_with('[') && rest.contains(['$', '&', '|', ';', '<', '>']);
            let command = if needs_shell { ["sh", "-c", rest].map(str::to_owned).into() } else { words.clone() };
            match &*instruction.to_uppercase() {
                "FROM" => stage = new(),
                "ENTRYPOINT" => stage.entrypoint = command,
                "CMD" => stage.cmd = command,
                "WORKDIR" => stage.workdir.extend(words),
                "COPY" | "ADD" if !rest.contains("--from") => stage.add_copy(&words),
                _ => {}
            }
        }
        stage
    }

    fn add_copy(&mut self, words: &[String]) {
        let Some((target, sources)) = words.split_last() else { return };
        for source in sources
            .iter()
            .filter(|word| !word.starts_with("--"))
            .map(|word| Path::new(word.trim_start_matches('/')))
        {
            let mut path = self.workdir.join(target);
            let is_into_dir = (target.ends_with('/') || target == ".") && !self.root.join(source).is_dir();
            path.extend(source.file_name().filter(|_| is_into_dir));
            self.copies.push((path, source.to_owned()));
        }
    }

    /// What the image runs in a container that has `args` and no `command`, without those arguments.
    pub fn words(&self, args: &[String]) -> Vec<String> {
        [&self.entrypoint[..], if args.is_empty() { &self.cmd } else { &[] }].concat()
    }

    /// `word`, or the project's path if it names a file that is copied into the image.
    pub fn in_project(&self, word: &str) -> String {
        let in_image = self.workdir.join(word);
        let original = |(target, source): &(PathBuf, PathBuf)| {
            let path: PathBuf = Path::new(".")
                .join(source)
                .join(in_image.strip_prefix(target).ok()?)
                .components()
                .collect();
            self.root.join(&path).is_file().then(|| path.display().to_string())
        };
        self.copies.iter().rev().find_map(original).unwrap_or_else(|| word.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_stage_gives_the_command_with_the_projects_own_paths() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        let command = |text: &str, args: &[String]| {
            let file = Dockerfile::parse(text, root);
            Vec::from_iter(file.words(args).iter().map(|word| file.in_project(word))).join(" ")
        };
        let staged =
            "FROM a\nCMD old\nFROM b\nADD /runner /src\nENTRYPOINT [\"sh\"]\ncmd -x \\\r\n /src/main.rs /src/none";
        assert_eq!(command(staged, &[]), "sh -x ./runner/main.rs /src/none");
        assert_eq!(command(staged, &["a".into()]), "sh");
        assert_eq!(
            command("FROM a\nWORKDIR /app\nCOPY --chown=a runner/main.rs .\nCMD [\"node\", \"main.rs\"]", &[]),
            "node ./runner/main.rs"
        );
        assert_eq!(command("FROM a\nWORKDIR /app\nCOPY . .\nCMD node /app/build.rs", &[]), "node ./build.rs");
    }
}
