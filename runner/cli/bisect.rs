use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{
    diff::{CompareFlags, Format, is_sound},
    engine::Engine,
    exec::Program,
    exit::{Exit, Outcome, Stop},
    options::ColumnFlags,
    say,
    subject::Subject,
};
use crate::{
    config::{Problem, Selection, Version, VersionSpec, providers::ProviderKind},
    diff::{Boundary, Diff, Failing, Search, Side, Verdict, compare_answers},
    fault::Fault,
    report,
    results::Status,
    schedule::Event,
    suite::Work,
};

/// Two at a time takes hardly more clusters than one at a time, and two thirds of the rounds.
const DEFAULT_WIDTH: usize = 2;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A version on which it works. If it is the newer of the two, the first fixed version is sought
    #[arg(long, value_name = "VERSION")]
    good: VersionSpec,
    /// A version on which it does not
    #[arg(long, value_name = "VERSION")]
    bad: VersionSpec,
    /// Suites [default: those of the matrix file]
    #[arg(value_name = "PATH", conflicts_with_all = ["check", "command"])]
    paths: Vec<String>,
    /// Manifests, a kustomization or a chart to install, in place of suites; may be repeated
    #[arg(long, value_name = "PATH", conflicts_with = "command")]
    check: Vec<String>,
    #[command(flatten)]
    program: Program,
    #[command(flatten)]
    flags: CompareFlags,
}

#[derive(Serialize)]
struct Answer {
    #[serde(flatten)]
    boundary: Boundary,
    probes: BTreeMap<Version, Verdict>,
    #[serde(skip)]
    fails_otherwise: bool,
    diff: Diff,
}

pub(super) async fn bisect(Args { good, bad, paths, check, program, flags }: Args) -> Outcome {
    if good == bad {
        return Err(Problem::new("--good and --bad are the same version").into());
    }
    let subject = match (check.is_empty(), program.command.is_empty()) {
        (false, _) => flags.manifests(check),
        (_, false) => Subject::Command(program),
        _ => flags.subject(paths)?,
    };
    let answer =
        Engine::with(&flags.engine, async |engine| search(engine, &subject, [good, bad], &flags).await).await?;
    let found = report::boundary_as_text(&answer.boundary, answer.probes.len(), answer.fails_otherwise);
    say(match flags.format {
        Format::Terminal => format!("\n{found}\n\n{}", report::inert(&report::diff_as_text(&answer.diff))),
        Format::Markdown => format!("{}\n\n{}", found.replace('\n', "\n\n"), report::diff_as_markdown(&answer.diff)),
        Format::Json => format!("{:#}", serde_json::json!(answer)),
    });
    Ok(Exit::Success)
}

async fn search(
    engine: &Engine<'_>,
    subject: &Subject,
    ends: [VersionSpec; 2],
    flags: &CompareFlags,
) -> Outcome<Answer> {
    let work = engine.load(subject).await?;
    let observe =
        async |versions: &[VersionSpec]| engine.observe((subject, &work), versions, flags.provider, "bisect").await;
    let [good, bad] = <[Side; 2]>::try_from(observe(&ends).await?)
        .map_err(|_| Fault::new("the two ends did not give two clusters"))?;
    let (excused, sought) = verify(&good, &bad)?;
    let release = |side: &Side| side.column.version.release;
    let mut search = Search::new(release(&good), release(&bad), &offered(engine, good.column.provider, &work).await?);
    let mut sides = BTreeMap::from([(release(&good), good), (release(&bad), bad)]);
    let width = flags.engine.jobs.map_or(DEFAULT_WIDTH, |jobs| jobs.get().into());
    while let probes @ [_, ..] = &search.next(width)[..] {
        let specs: Vec<VersionSpec> = probes.iter().copied().map(VersionSpec::Exact).collect();
        for (version, side) in probes.iter().zip(observe(&specs).await?) {
            let verdict = Verdict::of(&side.cells, &excused, &sought);
            engine.events.send(Event::Notice(format!("{version} is {}", format!("{verdict:?}").to_lowercase())));
            search.verdicts.insert(*version, verdict);
            sides.insert(*version, side);
        }
    }
    let boundary = search.boundary();
    let side = |version| sides.get(&version).ok_or_else(|| Fault::new(format!("{version} was not probed")));
    let (older, newer) = (boundary.last_good.min(boundary.first_bad), boundary.last_good.max(boundary.first_bad));
    let ignored = [&flags.ignore[..], &engine.project.file.diff.ignore].concat();
    Ok(Answer {
        diff: compare_answers(side(older)?, side(newer)?, &ignored),
        fails_otherwise: Failing::of(&side(boundary.first_bad)?.cells, &excused) != sought,
        probes: search.verdicts,
        boundary,
    })
}

/// Gives the known failures of the good end, and what else fails at the bad end.
fn verify(good: &Side, bad: &Side) -> Outcome<(Failing, Failing)> {
    is_sound(good).and(is_sound(bad))?;
    if let Some(idle) =
        [good, bad].into_iter().find(|side| side.cells.iter().all(|cell| cell.status == Status::Skipped))
    {
        return Err(Stop::Verdict(Exit::NothingRan, format!("nothing ran on {}", idle.column)));
    }
    if let Some(cell) = good.cells.iter().find(|cell| cell.status == Status::Failed) {
        let cause = cell.message.as_deref().unwrap_or_default();
        let message = format!("{} is not good: {}/{}: {cause}", good.column, cell.suite, cell.test);
        return Err(Stop::Verdict(Exit::TestsFailed, message));
    }
    let excused = Failing::of(&good.cells, &Failing::default());
    let sought = Failing::of(&bad.cells, &excused);
    if sought.0.is_empty() {
        let message = format!("{} is not bad: nothing fails there that works on {}", bad.column, good.column);
        return Err(Stop::Verdict(Exit::TestsFailed, message));
    }
    Ok((excused, sought))
}

async fn offered(engine: &Engine<'_>, provider: ProviderKind, work: &Work) -> Outcome<BTreeSet<Version>> {
    if provider == ProviderKind::Native {
        return engine.interrupt.or(async { Ok(engine.resolver()?.offered().await?) }).await;
    }
    let flags = ColumnFlags { versions: Some(Selection::all()), provider: Some(provider), ..ColumnFlags::default() };
    Ok(engine.columns(&flags, work).await?.iter().map(|planned| planned.column.version.release).collect())
}
