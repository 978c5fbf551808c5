//! `history`, `diff`, `restore`, `tag` and `delete`.

use std::io::Write;

use clap::Args;
use ndkeep::error::{Error, Result};
use ndkeep::query;
use ndkeep::report::text::printable;
use ndkeep::table::{self, Deleted, Mended, Snapshot, Table, Tagged, tag_name};
use ndkeep_decode::warning::{Warning, WarningKind};
use serde_json::json;

use super::{JsonFlag, TableArgument, output};

#[derive(Args)]
pub struct History {
    #[command(flatten)]
    table: TableArgument,
    #[command(flatten)]
    json: JsonFlag,
}

impl History {
    pub fn run(self) -> Result<()> {
        let table::History { entries: history, warnings } = table::History::of(&self.table.store()?)?;
        output::warn(&warnings);
        self.json.print(&history, |out| {
            let mut rows =
                vec![["version", "time (UTC)", "run", "recipe", "step", "change", "tags"].map(String::from).to_vec()];
            for entry in &history {
                let note = &entry.note;
                let time = entry.time.format("%Y-%m-%d %H:%M:%S").to_string();
                let change = note.to_string();
                let [run, recipe, step] =
                    [&note.run_id, &note.recipe, &note.step].map(|text| text.clone().unwrap_or_default());
                rows.push(vec![
                    entry.version.to_string(),
                    time,
                    run.chars().take(8).collect(),
                    recipe,
                    step,
                    change,
                    entry.tags.join(", "),
                ]);
            }
            output::columns(&rows, out)
        })
    }
}

#[derive(Args)]
pub struct Diff {
    #[command(flatten)]
    table: TableArgument,
    /// A version's number or tag
    from: String,
    /// Another [default: the newest]
    to: Option<String>,
    #[command(flatten)]
    json: JsonFlag,
}

impl Diff {
    pub fn run(self) -> Result<()> {
        let store = self.table.store()?;
        let from = Snapshot::open(&store, Some(&self.from))?;
        let diff = query::Diff::between(&from, &Snapshot::open(&store, self.to.as_deref())?)?;
        self.json.print(&diff, |out| {
            let lists = [("added", &diff.added), ("replaced", &diff.replaced), ("removed", &diff.removed)];
            for (change, keys) in lists {
                keys.iter().try_for_each(|key| writeln!(out, "{change:8}  {}", printable(key)))?;
            }
            diff.schema_changes
                .iter()
                .try_for_each(|change| writeln!(out, "schema    {}", printable(&change.to_string())))?;
            if diff.keyless != [0, 0] {
                writeln!(out, "Datasets without a key went from {} to {}.", diff.keyless[0], diff.keyless[1])?;
            }
            writeln!(
                out,
                "Version {} to {}: {}.",
                diff.from,
                diff.to,
                lists.map(|(change, keys)| format!("{} {change}", keys.len())).join(", ")
            )
        })
    }
}

#[derive(Args)]
pub struct Restore {
    #[command(flatten)]
    table: TableArgument,
    /// A version's number or tag
    version: String,
    #[command(flatten)]
    json: JsonFlag,
}

impl Restore {
    pub fn run(self) -> Result<()> {
        let table::Restored { restored, version, mended } = Table::restore(self.table.store()?, &self.version)?;
        let torn = mended.iter().find_map(|mended| match mended {
            Mended::Manifest(version) | Mended::SetAside(version) => Some(version),
            Mended::TagRemoved(_) | Mended::DeletionFile(_) => None,
        });
        self.json.print(&json!({"restored": restored, "version": version, "torn": torn}), |out| {
            mended.iter().try_for_each(|mended| writeln!(out, "{mended}"))?;
            match version == restored {
                true => writeln!(out, "Version {version} is the newest."),
                false => writeln!(out, "Version {version} now has the content of version {restored}."),
            }
        })
    }
}

#[derive(Args)]
pub struct Tag {
    #[command(flatten)]
    table: TableArgument,
    /// The tag to set or remove. Without one, the tags are listed
    #[arg(value_parser = tag_name)]
    tag: Option<String>,
    /// Tag this version [default: the newest]
    #[arg(long, value_name = "N_OR_TAG", requires = "tag")]
    version: Option<String>,
    /// Move the tag if another version has it
    #[arg(long = "move", requires = "tag")]
    may_move: bool,
    /// Remove the tag, so that `cleanup` may free its version
    #[arg(long, visible_alias = "delete", requires = "tag", conflicts_with_all = ["version", "may_move"])]
    remove: bool,
    #[command(flatten)]
    json: JsonFlag,
}

impl Tag {
    pub fn run(self) -> Result<()> {
        let snapshot = self.table.snapshot(self.version.as_deref())?;
        let store = snapshot.store();
        let Some(tag) = &self.tag else {
            let tags = store.tags()?;
            let rows: Vec<_> = tags.iter().map(|(tag, version)| vec![tag.clone(), version.to_string()]).collect();
            return self.json.print(&tags, |out| output::columns(&rows, out));
        };
        let version = if self.remove { store.remove_tag(tag)? } else { Some(snapshot.version()) };
        if !self.remove
            && let Tagged::StaysAt(holder) = store.set_tag(tag, snapshot.version(), self.may_move)?
        {
            return Err(Error::stopped(format!("version {holder} has the tag {tag}")).hint("--move moves it"));
        }
        self.json.print(&json!({"tag": tag, "version": version, "removed": self.remove}), |out| match version {
            Some(version) if self.remove => writeln!(out, "Version {version} no longer has the tag {tag}."),
            Some(version) => writeln!(out, "Version {version} has the tag {tag}."),
            None => writeln!(out, "The damaged tag {tag} is removed."),
        })
    }
}

#[derive(Args)]
pub struct Delete {
    #[command(flatten)]
    table: TableArgument,
    /// Delete the datasets that match this SQL. The rows of a split file go together
    #[arg(long, value_name = "SQL", allow_hyphen_values = true)]
    filter: String,
    #[command(flatten)]
    json: JsonFlag,
}

impl Delete {
    pub fn run(self) -> Result<()> {
        let mut table = self.table.open()?;
        let Deleted { labels: mut keys, mut warnings } = table.delete(&self.filter)?;
        let deleted = keys.len();
        let version = table.snapshot()?.version();
        keys.dedup();
        let reminder = Warning::new(
            WarningKind::WillReturn,
            "a recipe that still lists their files will load them again; add those to its `exclude`",
        );
        warnings.extend((deleted > 0 && !*output::FOR_PYTHON).then_some(reminder));
        self.json.print(&json!({"deleted": deleted, "keys": keys, "version": version}), |out| {
            keys.iter().try_for_each(|key| writeln!(out, "deleted  {}", printable(key)))?;
            writeln!(out, "Deleted {deleted} dataset(s). The table is at version {version}.")
        })?;
        output::warn(&warnings);
        Ok(())
    }
}
