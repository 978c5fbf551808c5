//! Random changes to files and random steps, checked against a small model after each.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::select;

use crate::support::*;

const RECIPE: &str = "read: {key: '{{ file.name[0] }}', rank: '{{ file.name[1] }}'}
steps:
  - ingest: {files: 'in/*', commit_every: 2}
  - sync: {files: 'in/*'}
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
    Step(&'static str),
}

/// Folder, key and rank.
type Path = (&'static str, char, u8);

#[derive(Default)]
struct Model {
    files: BTreeMap<Path, Option<i64>>,
    /// Where each key's row is from, and its mark. Only `correct` reads `fix`.
    rows: BTreeMap<char, (Path, i64)>,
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
        if policy == "sync" {
            self.rows.retain(|key, (own, _)| own.0 != "in" || self.files.keys().any(|path| path.1 == *key));
        }
    }
}

fn action() -> impl Strategy<Value = Action> {
    let path = || (select(&["in", "in", "fix"][..]), select(&['a', 'b', 'c'][..]), 1..3u8);
    let steps = &["ingest", "sync", "sync", "correct", "correct", "compact", "check,tag", "cleanup"][..];
    prop_oneof![
        5 => (path(), proptest::option::weighted(0.8, select(&[1, 2, 3, 70_000][..]))).prop_map(|(path, mark)| Action::Put(path, mark)),
        3 => path().prop_map(Action::Remove),
        4 => select(steps).prop_map(Action::Step),
    ]
}

fn play(actions: Vec<Action>) -> Result<(), TestCaseError> {
    let (site, mut model) = (Site::new(RECIPE), Model::default());
    let text = |(folder, key, rank): Path| format!("{folder}/{key}{rank}");
    for action in actions {
        match action {
            Action::Put(path, mark) => {
                model.files.insert(path, mark);
                match mark {
                    None => site.write(text(path), "CDF\x01"),
                    Some(mark @ ..3) => site.typed_profile(&text(path), "short", mark, ""),
                    Some(mark) => site.typed_profile(&text(path), "int", mark, &format!("extra{mark}")),
                }
            }
            Action::Remove(path) => model.files.remove(&path).into_iter().for_each(|_| site.remove(&text(path))),
            Action::Step(step) => {
                let outcome = site.run_with(&["--only", step, "--force"]);
                prop_assert!(matches!(outcome.code, Some(0 | 3)), "{outcome:?}");
                if ["ingest", "sync", "correct"].contains(&step) {
                    model.load(step);
                }
                let expected = model.rows.values().map(|&((_, key, rank), mark)| (format!("{key}{rank}"), mark));
                let stored = if outcome.json()["version_after"].is_null() { BTreeMap::new() } else { site.contents() };
                prop_assert_eq!(stored, BTreeMap::from_iter(expected), "after {} did {:?}", step, outcome.files());
            }
        }
    }
    Ok(())
}

#[test]
fn the_table_follows_the_model() {
    seeded(10).run(&proptest::collection::vec(action(), 45), play).unwrap();
}
