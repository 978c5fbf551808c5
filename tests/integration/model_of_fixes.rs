//! Random changes to a recipe's fixes, between kills, races, restores and undos. After each finished run the table
//! must equal a rebuild, and have the values that a small model computes.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::support::*;

const STEPS: &str = "steps: [sync: {files: 'in/*', commit_every: 1, max_removed: 9}, compact]";
const STAGES: &[&str] = &["batch-read", "rows-fixed", "manifest-written", "after-commit"];

#[derive(Clone, Copy, Debug)]
struct File {
    station: &'static str,
    units: &'static str,
    first: i64,
}

#[derive(Clone, Copy, Debug)]
enum When {
    Always,
    Station(&'static str),
    Units(&'static str),
    Above(i64),
}

#[derive(Clone, Copy, Debug)]
enum Change {
    Add(i64),
    Double,
    /// Sets the units too, which hides them from later conditions.
    ToCelsius,
}

#[derive(Clone, Debug)]
struct Fix {
    name: usize,
    why: u8,
    when: When,
    change: Change,
}

#[derive(Clone, Debug)]
enum Action {
    Put(char, File),
    Remove(char),
    AddFix(Index, When, Change),
    EditFix(Index, Option<When>, Option<Change>),
    SwapFixes(Index, Index),
    RemoveFix(Index),
    Run,
    Kill(&'static str),
    /// Another run overtakes one at this stage. It may have the recipe of the run before.
    Race(&'static str, bool),
    Restore(Index),
    /// Runs, takes that back, and lifts the holds.
    Undo,
}

impl Fix {
    fn yaml(&self) -> String {
        let when = match self.when {
            When::Always => String::new(),
            When::Station(station) => format!("when: \"attrs.station = '{station}'\", "),
            When::Units(units) => format!("when: \"TEMP.attrs.units = '{units}'\", "),
            When::Above(limit) => format!("when: TEMP.min > {limit}, "),
        };
        let change = match self.change {
            Change::Add(amount) => format!("set: {{TEMP: TEMP + {amount}}}"),
            Change::Double => "set: {TEMP: TEMP * 2}".into(),
            Change::ToCelsius => "set: {TEMP: TEMP - 273}, attributes: {TEMP: {units: degC}}".into(),
        };
        format!("{{name: f{}, why: reason {}, {when}{change}}}", self.name, self.why)
    }

    fn apply(&self, file: &File, value: i64) -> i64 {
        let matches = match self.when {
            When::Always => true,
            When::Station(station) => file.station == station,
            When::Units(units) => file.units == units,
            When::Above(limit) => file.first > limit,
        };
        match self.change {
            _ if !matches => value,
            Change::Add(amount) => value + amount,
            Change::Double => value * 2,
            Change::ToCelsius => value - 273,
        }
    }
}

fn action() -> impl Strategy<Value = Action> {
    let key = || select(&['a', 'b', 'c'][..]);
    let (station, units) = (|| select(&["M1", "M2"][..]), || select(&["K", "degC"][..]));
    let file = (station(), units(), select(&[10, 20, 283][..]));
    let when = || {
        let above = select(&[15, 100][..]).prop_map(When::Above);
        prop_oneof![Just(When::Always), station().prop_map(When::Station), units().prop_map(When::Units), above]
    };
    let change = || prop_oneof![(1..3i64).prop_map(Change::Add), Just(Change::Double), Just(Change::ToCelsius)];
    let edit = (any::<Index>(), proptest::option::weighted(0.4, when()), proptest::option::weighted(0.4, change()));
    prop_oneof![
        2 => (key(), file).prop_map(|(key, (station, units, first))| Action::Put(key, File { station, units, first })),
        1 => key().prop_map(Action::Remove),
        4 => (any::<Index>(), when(), change()).prop_map(|(at, when, change)| Action::AddFix(at, when, change)),
        4 => edit.prop_map(|(at, when, change)| Action::EditFix(at, when, change)),
        2 => any::<(Index, Index)>().prop_map(|(one, other)| Action::SwapFixes(one, other)),
        2 => any::<Index>().prop_map(Action::RemoveFix),
        4 => Just(Action::Run),
        2 => select(STAGES).prop_map(Action::Kill),
        2 => (select(STAGES), any::<bool>()).prop_map(|(stage, is_older)| Action::Race(stage, is_older)),
        1 => any::<Index>().prop_map(Action::Restore),
        1 => Just(Action::Undo),
    ]
}

struct Game {
    site: Site,
    files: BTreeMap<char, File>,
    fixes: Vec<Fix>,
    names_given: usize,
    /// How many files were replaced for their fixes.
    refixed: usize,
}

impl Game {
    /// The table starts with two files, of which `z` always stays.
    fn new() -> Self {
        let mut game =
            Self { site: Site::new(STEPS), files: BTreeMap::new(), fixes: vec![], names_given: 0, refixed: 0 };
        game.play(Action::Put('a', File { station: "M2", units: "degC", first: 20 }));
        game.play(Action::Put('z', File { station: "M1", units: "K", first: 283 }));
        game.play(Action::Run);
        game
    }

    fn recipe(&self) -> String {
        let fixes: Vec<String> = self.fixes.iter().map(Fix::yaml).collect();
        with_fixes(&fixes.iter().map(String::as_str).collect::<Vec<_>>(), STEPS)
    }

    fn play(&mut self, action: Action) {
        let count = self.fixes.len();
        match action {
            Action::Put(key, file) => {
                self.site.mooring(&format!("in/{key}"), file.station, file.units, file.first);
                self.files.insert(key, file);
            }
            Action::Remove(key) => {
                self.files.remove(&key).into_iter().for_each(|_| self.site.remove(&format!("in/{key}")))
            }
            Action::AddFix(at, when, change) => {
                self.names_given += 1;
                self.fixes.insert(at.index(count + 1), Fix { name: self.names_given, why: 0, when, change });
            }
            Action::EditFix(..) | Action::SwapFixes(..) | Action::RemoveFix(_) if count == 0 => {}
            Action::EditFix(at, when, change) => {
                let fix = &mut self.fixes[at.index(count)];
                (fix.when, fix.change, fix.why) = (when.unwrap_or(fix.when), change.unwrap_or(fix.change), fix.why + 1);
            }
            Action::SwapFixes(one, other) => self.fixes.swap(one.index(count), other.index(count)),
            Action::RemoveFix(at) => drop(self.fixes.remove(at.index(count))),
            Action::Run => self.run(),
            Action::Kill(stage) => self.site.pause_if_reached(stage, &RUN).into_iter().for_each(|run| run.kill()),
            Action::Race(stage, is_older) => self.race(stage, is_older),
            Action::Restore(choice) => {
                self.site.on_table("restore", &[&choice.get(&self.site.versions()).to_string()]).exits(0);
            }
            Action::Undo => self.undo(),
        }
        self.site.recipe(&self.recipe());
    }

    fn run(&mut self) {
        let plan = self.site.ndkeep(&["plan", "recipe.yaml", "--json"]).exits(0);
        let outcome = self.site.run().exits(0);
        assert_eq!(plan.files(), outcome.files(), "the plan and the run differ");
        self.refixed += outcome.stdout.matches("\"reason\"").count();
        self.check();
    }

    fn race(&mut self, stage: &str, is_older: bool) {
        let Ok(slow) = self.site.pause_if_reached(stage, &RUN) else { return };
        self.site.ndkeep(&["run", if is_older { "older.yaml" } else { "recipe.yaml" }]).exits(0);
        slow.resume().exits(0);
        // Of two recipes, either may have had the last word on a dataset.
        if is_older { self.run() } else { self.check() }
    }

    fn undo(&mut self) {
        let before = self.table(TABLE, false);
        let run = self.site.run().exits(0);
        if !run.files().is_empty() {
            self.site.on_table("undo", &[&run.run_id()]).exits(0);
            self.site.run().exits(0);
            assert_eq!(self.table(TABLE, false), before, "a run has reversed the undo");
            self.site.on_table("undo", &["--release", &run.run_id()]).exits(0);
        }
    }

    /// A line for each point, which starts with its key and its temperature.
    fn table(&self, table: &str, with_fixes: bool) -> Vec<String> {
        let fixes = if with_fixes { "d.source.fixes" } else { "1" };
        let query = format!(
            "SELECT p.source.key, p.TEMP, d.TEMP.attrs.units, d.TEMP.max, {fixes} FROM points('TEMP') p \
             JOIN datasets d ON p.source_file = d.source_file ORDER BY 1, p.TIME"
        );
        self.site
            .ndkeep(&["sql", table, &query, "--format=csv"])
            .exits(0)
            .stdout
            .lines()
            .skip(1)
            .map(String::from)
            .collect()
    }

    fn check(&self) {
        let table = self.table(TABLE, true);
        assert_eq!(table.len(), 3 * self.files.len());
        for (line, (key, file)) in table.iter().step_by(3).zip(&self.files) {
            let first = self.fixes.iter().fold(file.first, |value, fix| fix.apply(file, value));
            assert!(line.starts_with(&format!("{key},{first}.0,")), "{line} should have {first}\n{}", self.recipe());
        }
        self.site.recipe_at("older.yaml", &self.recipe());
        self.site.recipe_at("rebuild.yaml", &format!("table: {{uri: rebuilt.lance}}\n{}", self.recipe()));
        self.site.ndkeep(&["run", "rebuild.yaml", "--rebuild", "--force"]).exits(0);
        assert_eq!(table, self.table("rebuilt.lance", true), "{}", self.recipe());
        let (again, opened) = self.site.run_watched();
        assert!(opened.is_empty() && !again.stderr.contains("(sync"), "{again:?}");
    }
}

#[test]
fn after_each_run_the_table_equals_a_rebuild() {
    let refixed = std::cell::Cell::new(0);
    let play = |actions: Vec<Action>| {
        let mut game = Game::new();
        actions.into_iter().chain([Action::Run]).for_each(|action| game.play(action));
        refixed.set(refixed.get() + game.refixed);
        Ok(())
    };
    let cases = std::env::var("NDKEEP_MODEL_CASES").map_or(3, |cases| cases.parse().unwrap());
    seeded(cases).run(&proptest::collection::vec(action(), 35), play).unwrap();
    assert!(refixed.get() >= 10, "only {} files were read again for their fixes", refixed.get());
}
