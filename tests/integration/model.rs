//! Random changes to files and random steps, checked against a small model after each.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::support::*;

const RECIPE: &str = "read: {key: '{{ file.name[0] }}', rank: '{{ file.name[1] }}'}
steps:
  - ingest: {files: 'in/*', commit_every: 2}
  - sync: {files: 'in/*', max_removed: 1}
  - correct: {files: 'fix/*', optional: true}
  - compact
  - check: {min_datasets: 0}
  - tag: {tag: latest, move: true}
  - cleanup: {older_than: 0s}";

#[derive(Clone, Debug)]
enum Action {
    /// Without a mark, the file is broken.
    Put(Path, Option<i64>),
    Remove(Path),
    /// Empties `in`, and runs a `sync`.
    Unmount,
    Step(&'static str),
    /// The only step that passes the brake.
    ForcedSync,
    /// These two take one of the versions that `history` offers.
    Restore(Index),
    Tag(Index),
    Delete(char),
    /// At this stage, if it gets there.
    KillCleanup(&'static str),
    Rebuild,
    /// After one that is killed at this stage, if it gets there.
    Export(&'static str),
    /// In a data file, at a bit.
    Flip(Index, Index),
}

/// Folder, key and rank.
type Path = (&'static str, char, u8);

/// Where each key's row is from, and its mark. Only `correct` reads `fix`.
type Rows = BTreeMap<char, (Path, i64)>;

#[derive(Default)]
struct Model {
    files: BTreeMap<Path, Option<i64>>,
    rows: Rows,
    /// The versions at which a command has ended.
    versions: BTreeMap<u64, Rows>,
    tagged: Option<u64>,
}

impl Model {
    fn load(&mut self, policy: &str) {
        let folder = if policy == "correct" { "fix" } else { "in" };
        for key in ['a', 'b', 'c'] {
            for (&path, &mark) in self.files.iter().rev().filter(|(path, _)| (path.0, path.1) == (folder, key)) {
                let takes = self.rows.get(&key).is_none_or(|&(own, old)| {
                    let is_gone = !self.files.contains_key(&own);
                    let is_withdrawn = policy == "sync" && is_gone && own.0 == "in";
                    let replaces = match mark == Some(old) {
                        true => policy == "sync" && is_gone,
                        false => policy == "correct" || policy == "sync" && own.0 == "in",
                    };
                    own.2 < path.2 || is_withdrawn || own.2 == path.2 && replaces
                });
                self.rows.extend(mark.filter(|_| takes).map(|mark| (key, (path, mark))));
                if self.rows.contains_key(&key) {
                    break;
                }
            }
        }
    }

    /// The last part of a `sync`. Returns false if the brake holds.
    fn remove_gone(&mut self, force: bool) -> bool {
        let mut kept = self.rows.clone();
        kept.retain(|key, (own, _)| own.0 != "in" || self.files.keys().any(|path| path.1 == *key));
        let has_files = self.files.keys().any(|path| path.0 == "in");
        let allowed = if has_files { 1 } else { 0 };
        let passes = force || self.rows.len() - kept.len() <= allowed;
        if passes {
            self.rows = kept;
        }
        passes
    }

    fn rebuilt(&self) -> Rows {
        let mut fresh = Self { files: self.files.clone(), ..Self::default() };
        ["ingest", "sync", "correct"].iter().for_each(|policy| fresh.load(policy));
        fresh.rows
    }

    /// Whether a rebuild would drop or revert a row whose content it finds nowhere.
    fn rebuild_loses(&self, new: &Rows) -> bool {
        let newcomers = new.iter().filter(|(key, _)| !self.rows.contains_key(key));
        let mut new_marks: Vec<i64> = newcomers.map(|(_, (_, mark))| *mark).collect();
        self.rows.iter().any(|(key, &(own, mark))| {
            let has_successor = new.get(key).is_some_and(|&(path, new_mark)| new_mark == mark || path.2 > own.2);
            if has_successor || self.files.contains_key(&own) {
                return false;
            }
            let renamed = new_marks.iter().position(|&new_mark| new_mark == mark);
            renamed.map(|position| new_marks.remove(position)).is_none()
        })
    }
}

fn action() -> impl Strategy<Value = Action> {
    let path = || (select(&["in", "in", "fix"][..]), select(&['a', 'b', 'c'][..]), 1..3u8);
    let steps = &["ingest", "sync", "sync", "correct", "correct", "compact", "check,tag", "cleanup"][..];
    let stages = &[
        "versions-claimed",
        "manifests-removed",
        "files-removed",
        "export-claimed",
        "export-row-written",
        "export-published",
    ][..];
    let killed_at = |stage: &'static str| {
        if stage.starts_with("export") { Action::Export(stage) } else { Action::KillCleanup(stage) }
    };
    prop_oneof![
        5 => (path(), proptest::option::weighted(0.8, select(&[1, 2, 3, 70_000][..]))).prop_map(|(path, mark)| Action::Put(path, mark)),
        3 => path().prop_map(Action::Remove),
        1 => prop_oneof![Just(Action::Unmount), Just(Action::ForcedSync)],
        4 => select(steps).prop_map(Action::Step),
        3 => prop_oneof![
            any::<Index>().prop_map(Action::Restore),
            any::<Index>().prop_map(Action::Tag),
            select(&['a', 'b', 'c'][..]).prop_map(Action::Delete),
            select(stages).prop_map(killed_at),
            Just(Action::Rebuild),
            any::<(Index, Index)>().prop_map(|(file, bit)| Action::Flip(file, bit)),
        ],
    ]
}

fn contents_of(rows: &Rows) -> BTreeMap<String, i64> {
    rows.values().map(|&((_, key, rank), mark)| (format!("{key}{rank}"), mark)).collect()
}

/// Each profile's mark, as SQL finds it. A file that is there twice has twice the mark.
fn marks_in_sql(site: &Site) -> BTreeMap<String, i64> {
    let query = "SELECT source_file, sum(TEMP) AS mark FROM points WHERE depth = 0 AND TEMP > 0 GROUP BY 1";
    let answer = site.on_table("sql", &[query, "--format=csv"]).exits(0);
    let cells = answer.stdout.lines().skip(1).map(|line| line.split_once(',').unwrap());
    cells.map(|(name, mark)| (name.into(), mark.parse().unwrap())).collect()
}

struct Game {
    site: Site,
    model: Model,
    /// How often the brake has held.
    brakes: usize,
}

impl Game {
    fn play(&mut self, action: Action) {
        let (site, model) = (&self.site, &mut self.model);
        let text = |(folder, key, rank): Path| format!("{folder}/{key}{rank}");
        match action {
            Action::Put(path, mark) => {
                model.files.insert(path, mark);
                return match mark {
                    None => site.write(text(path), "CDF\x01"),
                    Some(mark @ ..3) => site.typed_profile(&text(path), "short", mark, ""),
                    Some(mark) => site.typed_profile(&text(path), "int", mark, &format!("extra{mark}")),
                };
            }
            Action::Remove(path) => {
                return model.files.remove(&path).into_iter().for_each(|_| site.remove(&text(path)));
            }
            Action::Unmount => {
                for (path, _) in model.files.extract_if(.., |path, _| path.0 == "in") {
                    site.remove(&text(path));
                }
                return self.play(Action::Step("sync"));
            }
            Action::Step(step) => return self.run_step(step, false),
            Action::ForcedSync => return self.run_step("sync", true),
            _ if model.versions.is_empty() => return,
            Action::Restore(choice) => {
                let version = self.offered_version(choice);
                self.site.on_table("restore", &[&version.to_string()]).exits(0);
                self.model.rows = self.model.versions[&version].clone();
            }
            Action::Tag(choice) => {
                let version = self.offered_version(choice);
                self.site.on_table("tag", &["kept", "--move", "--version", &version.to_string()]).exits(0);
                self.model.tagged = Some(version);
            }
            Action::Delete(key) => {
                site.on_table("delete", &["--filter", &format!("__stats__source.key = '{key}'")]).exits(0);
                model.rows.remove(&key);
            }
            Action::KillCleanup(stage) => self.kill_cleanup(stage),
            Action::Rebuild => self.rebuild(),
            Action::Export(stage) => self.export(stage),
            Action::Flip(file, bit) => self.flip(file, bit),
        }
        self.check(&action);
    }

    fn run_step(&mut self, step: &'static str, force: bool) {
        let mut arguments = vec!["--only", step];
        arguments.extend(force.then_some("--force"));
        let reads_files = ["ingest", "sync", "correct"].contains(&step);
        let plan = reads_files
            .then(|| self.site.ndkeep(&[&["plan", "recipe.yaml", "--read", "--json"], &arguments[..]].concat()));
        let outcome = self.site.run_with(&arguments);
        if let Some(plan) = plan {
            assert_eq!((plan.code, plan.files()), (outcome.code, outcome.files()), "the plan and the run differ");
            self.model.load(step);
        }
        if step == "sync" && !self.model.remove_gone(force) {
            assert_eq!(outcome.code, Some(1), "{outcome:?}");
            assert!(outcome.stdout.contains("nothing was removed"), "{outcome:?}");
            self.brakes += 1;
        } else {
            assert!(matches!(outcome.code, Some(0 | 3)), "{outcome:?}");
        }
        if outcome.json()["version_after"].is_null() {
            assert_eq!(self.model.rows, Rows::new());
        } else {
            self.check(&Action::Step(step));
        }
    }

    fn offered_version(&self, choice: Index) -> u64 {
        let mut versions = self.site.versions();
        versions.retain(|version| self.model.versions.contains_key(version));
        *choice.get(&versions)
    }

    fn kill_cleanup(&self, stage: &str) {
        match self.site.pause_if_reached(stage, &["run", "recipe.yaml", "--only", "cleanup"]) {
            Ok(cleanup) => cleanup.kill(),
            Err(outcome) => drop(outcome.exits(0)),
        }
        self.site.on_table("history", &[]).exits(0).omits("left out");
    }

    /// The folder stays from one export to the next, so each has to find out which files are stale.
    fn export(&self, stage: &str) {
        let (site, command) = (&self.site, ["export", "t.lance", "out"]);
        match site.pause_if_reached(stage, &command) {
            Ok(export) => export.kill(),
            Err(outcome) => drop(outcome.exits(0)),
        }
        site.ndkeep(&command).exits(0);
        for &((folder, key, rank), mark) in self.model.rows.values() {
            let file = site.ndkeep(&["inspect", &format!("out/{folder}/{key}{rank}"), "--json"]).exits(0).json();
            assert_eq!(file["variables"]["TEMP"]["values"][0], mark);
        }
    }

    fn rebuild(&mut self) {
        let new = self.model.rebuilt();
        let outcome = self.site.run_with(&["--rebuild"]);
        let has_broken_file = self.model.files.values().any(Option::is_none);
        match outcome.code {
            Some(0) if !self.model.rebuild_loses(&new) => self.model.rows = new,
            Some(1) if self.model.rebuild_loses(&new) || has_broken_file => {}
            _ => panic!("{outcome:?}"),
        }
    }

    /// The bit is put back in the end, because earlier versions share the file.
    fn flip(&self, file: Index, bit: Index) {
        let (site, model) = (&self.site, &self.model);
        let files = site.files("t.lance/data");
        let Some(victim) = (!files.is_empty()).then(|| file.get(&files)) else { return };
        let bit = bit.index(8 * std::fs::metadata(victim).unwrap().len() as usize);
        site.flip(victim, bit);
        if site.on_table("verify", &[]).code == Some(0) {
            assert_eq!(site.contents(), contents_of(&model.rows));
        } else if model.rows.values().all(|(own, mark)| model.files.get(own) == Some(&Some(*mark))) {
            site.on_table("verify", &["--recipe", "recipe.yaml", "--repair"]).says("repaired  ");
            site.verify();
        }
        site.flip(victim, bit);
    }

    fn check(&mut self, action: &Action) {
        let (site, model) = (&self.site, &mut self.model);
        assert_eq!(site.contents(), contents_of(&model.rows), "after {action:?}");
        if !model.rows.is_empty() {
            assert_eq!(marks_in_sql(site), contents_of(&model.rows), "after {action:?}");
        }
        model.versions.insert(site.info_brief()["version"].as_u64().unwrap(), model.rows.clone());
        let may_free = matches!(action, Action::Step("cleanup") | Action::KillCleanup(_) | Action::Rebuild);
        if let Some(tagged) = model.tagged.filter(|_| may_free) {
            assert_eq!(site.contents_of(&["--version", "kept"]), contents_of(&model.versions[&tagged]));
        }
    }
}

#[test]
fn the_table_follows_the_model() {
    let brakes = std::cell::Cell::new(0);
    let play = |actions: Vec<Action>| {
        let mut game = Game { site: Site::new(RECIPE), model: Model::default(), brakes: 0 };
        actions.into_iter().for_each(|action| game.play(action));
        brakes.set(brakes.get() + game.brakes);
        Ok(())
    };
    seeded(10).run(&proptest::collection::vec(action(), 55), play).unwrap();
    assert!(brakes.get() >= 5, "the brake held only {} times", brakes.get());
}
