//! Every key of the recipe language. The parser takes the known names from here, and so does the JSON Schema.

use serde_json::{Map, Value, json};

/// A key's name, the shape of its value, and its description for editors.
pub struct Key(pub &'static str, pub Shape, pub &'static str);

/// What a key's value looks like.
pub enum Shape {
    Text,
    /// One text, or a list of them.
    Texts,
    Switch,
    Integer,
    /// A size, a duration, a fraction or a percentage.
    Quantity,
    Choice(&'static [&'static str]),
    /// A map with keys of the user's choosing.
    Open,
    Keys(&'static [Key]),
    /// A list of maps with these keys, of which the first few are required.
    Entries(&'static [Key], usize),
    Steps,
}

use Shape::*;

/// The words for `table.casting`.
pub const CASTINGS: &[&str] = &["exact", "safe", "widen", "rescue"];
/// The words for `table.compression`.
pub const COMPRESSIONS: &[&str] = &["zstd", "lz4", "none"];
/// The words for `table.layout`.
pub const LAYOUTS: &[&str] = &["rows", "tiles"];
/// The words for a step's `on_error`.
pub const ON_ERROR: &[&str] = &["skip", "stop"];

/// The words for the `severity` of an expectation or a check.
pub const SEVERITIES: &[&str] = &["error", "warn"];

/// The words for an export's `format`. The first two are for datasets, and all but the first for a query.
pub const EXPORT_FORMATS: &[&str] = &["zarr", "netcdf", "parquet", "csv", "jsonl", "arrow"];

/// The keys at the top of a recipe.
pub const RECIPE: &[Key] = &[
    Key("version", Integer, "The version of the recipe language: 1."),
    Key("vars", Open, "Values for templates. --var NAME=VALUE overrides them."),
    Key("root", Text, "The folder or URI that source paths start from. Default: the recipe's folder."),
    Key("storage_options", Open, "Settings and credentials for remote sources. Default: the table's."),
    Key("table", Keys(TABLE), "The table that the recipe keeps."),
    Key("read", Keys(READ), "How a file becomes a dataset."),
    Key("steps", Steps, "What to do, in order."),
];

/// The keys under `table`.
pub const TABLE: &[Key] = &[
    Key("uri", Text, "A path or an object store URI."),
    Key("create", Switch, "Whether a missing table is created. Default: true."),
    Key("layout", Choice(LAYOUTS), "How large variables are stored. Only --rebuild changes it. Default: rows."),
    Key("tile_shape", Open, "Dimension to steps per tile, such as {lat: 90, lon: 90}. Default: about 192 by 192."),
    Key("tile_threshold", Integer, "The fewest values of a variable that is stored in tiles. Default: 16384."),
    Key("max_fields", Integer, "The most leaf fields in the schema. Default: 20000."),
    Key("stats", Switch, "Keep min and max per variable and dataset. Fixed at creation. Default: true."),
    Key("compression", Choice(COMPRESSIONS), "For new columns and tiles. Default: zstd."),
    Key("casting", Choice(CASTINGS), "What happens when a variable's type differs from its column's. Default: widen."),
    Key("storage_options", Open, "Settings and credentials for the object store. Never printed or stored."),
];

/// The keys under `read`.
pub const READ: &[Key] = &[
    Key("key", Text, "A dataset's identity, from the file's name or content. Default: {{ file.name }}."),
    Key("rank", Integer, "For one key, the higher rank wins. Rendered per file. Default: 0."),
    Key("attributes", Open, "Global attributes to add, rendered per file."),
    Key("format", Text, "A plugin's name. Default: auto."),
    Key("variables", Texts, "Patterns of the variables to read. Default: all."),
    Key("drop", Texts, "Patterns of the variables not to read."),
    Key("rename", Open, "Old name to new name."),
    Key("require", Texts, "Variables without which a file fails."),
    Key("decode", Keys(DECODE), "Which CF conventions apply."),
    Key("split", Open, "Dimension to steps per row, such as {time: 24}."),
    Key("strict", Switch, "Whether a warning fails the file. Default: false."),
    Key("timeout", Quantity, "For one file, or one part of a split file. Default: 10m."),
    Key("max_dataset_size", Quantity, "Decoded bytes of one row, or of one variable in tiles. Default: 1GiB."),
    Key("fixes", Entries(FIX, 1), "Corrections, applied in order when a file is read."),
    Key("expect", Entries(EXPECTATION, 2), "Conditions that each file must meet after its fixes."),
];

/// The keys of one entry of `read.fixes`.
pub const FIX: &[Key] = &[
    Key("name", Text, "Rows and reports call the fix by this."),
    Key("why", Text, "The reason, which each fixed row records."),
    Key("when", Text, "Which files: a WHERE of datasets, on the file without any fix. Default: all."),
    Key("attributes", Open, "Variable to attributes, set before decoding. null removes one."),
    Key("global_attributes", Open, "Global attributes to set. null removes one."),
    Key("set", Open, "Variable to an expression of points, which gives its new values."),
    Key("where", Text, "Which points `set` changes: a WHERE of points. Default: all."),
    Key("rename", Open, "Old name to new name."),
    Key("drop", Texts, "Patterns of the variables not to store."),
];

/// The keys of one entry of `read.expect`.
pub const EXPECTATION: &[Key] = &[
    Key("name", Text, "Reports call the expectation by this."),
    Key("that", Text, "A WHERE of datasets. False is a miss, and null is not."),
    Key("severity", Choice(SEVERITIES), "Whether a miss fails the file. Default: error."),
];

/// The keys under `read.decode`.
pub const DECODE: &[Key] = &[
    Key("mask_and_scale", Switch, "Apply fill values, scale_factor and add_offset. Default: true."),
    Key("times", Switch, "Turn numbers with time units into timestamps. Default: true."),
    Key("text_encoding", Text, "The encoding of text in the files. Default: utf-8."),
];

const NAME: Key = Key("name", Text, "For reports and --only. Default: the step's kind.");
const FILES: Key = Key("files", Texts, "A glob or a list of them; ** descends.");
const EXCLUDE: Key = Key("exclude", Texts, "Globs to leave out.");
const OPTIONAL: Key = Key("optional", Switch, "Whether a folder may be missing. Default: false.");
const MIN_AGE: Key = Key("min_age", Quantity, "Younger files wait for a later run. Default: 0s.");
const COMMIT_EVERY: Key = Key("commit_every", Integer, "Files per commit. Default: 5000.");
const ERRORS: Key = Key("on_error", Choice(ON_ERROR), "Whether a failed file ends the run. Default: skip.");
const ALLOWED: Key = Key("allowed_failures", Quantity, "A count or percentage that still exits 0. Default: 0.");
const OWN_READ: Key = Key("read", Keys(READ), "Overrides the recipe's read, key by key.");
const FILES_FROM: Key = Key("files_from", Text, "A text file with one path or URL a line.");
const OWN_INDEX: Key = Key("index", Keys(INDEX), "A CSV file with a row for each file. `files` then narrows it.");
const MAX_REMOVED: Key = Key("max_removed", Quantity, "A count or percentage. Default: 10%, from 10 to 1000.");
const LOAD: &[Key] =
    &[NAME, FILES, FILES_FROM, OWN_INDEX, EXCLUDE, OPTIONAL, MIN_AGE, COMMIT_EVERY, ERRORS, ALLOWED, OWN_READ];
const SYNC: &[Key] =
    &[NAME, FILES, OWN_INDEX, EXCLUDE, OPTIONAL, MIN_AGE, COMMIT_EVERY, ERRORS, ALLOWED, MAX_REMOVED, OWN_READ];

/// The keys under a step's `index`.
pub const INDEX: &[Key] = &[
    Key("uri", Text, "The CSV file, perhaps gzipped: a path from the recipe's folder, or a URI."),
    Key("path", Text, "The column of paths, which start at `root`."),
    Key("version", Text, "A column that changes when the file does."),
    Key("where", Text, "Which rows count: SQL on the columns. Default: all."),
];

const COMPACT: &[Key] = &[
    NAME,
    Key("target_fragment_size", Quantity, "Bytes on disk. Default: 128MiB."),
    Key("deleted_fraction", Quantity, "A fragment with more of its rows deleted is rewritten. Default: 0.1."),
];

const CLEANUP: &[Key] = &[
    NAME,
    Key("older_than", Quantity, "How long ago a version must have been superseded. Default: 7d."),
    Key("keep_versions", Integer, "How many of the newest versions stay. Default: 1."),
];

const CHECK: &[Key] = &[
    NAME,
    Key("min_datasets", Integer, "The fewest datasets that the table may have."),
    Key("every", Text, "A filter that each dataset must match."),
    Key("sql", Text, "A query that must give no row."),
    Key("fresh", Keys(FRESH), "The newest time must be recent."),
    Key("gaps", Keys(GAPS), "Times must follow each other closely."),
    Key("severity", Choice(SEVERITIES), "Whether a check that does not pass stops the run. Default: error."),
];

const VARIABLE: Key = Key("variable", Text, "A variable of times.");
const BY: Key = Key("by", Texts, "What tells the series apart, such as attrs.station. Default: all are one.");
/// The keys under a check's `fresh`.
pub const FRESH: &[Key] = &[VARIABLE, Key("within", Quantity, "The greatest age, such as 2d."), BY];
/// The keys under a check's `gaps`.
pub const GAPS: &[Key] = &[VARIABLE, Key("longer_than", Quantity, "The longest step that is no gap, such as 3h."), BY];

const TAG: &[Key] = &[
    NAME,
    Key("tag", Text, "The name for the current version."),
    Key("move", Switch, "Whether a tag on another version moves here. Default: false."),
];

const EXPORT: &[Key] = &[
    NAME,
    Key("to", Text, "The folder for the datasets, or the file for a query's answer. A path or an object store URI."),
    Key("format", Choice(EXPORT_FORMATS), "Default: netcdf, and for a query that of the file's extension."),
    Key("sql", Text, "A query, whose answer is written in place of the datasets."),
    Key("memory", Quantity, "What the query may hold before it spills. Default: 2GiB."),
    Key("filter", Text, "Only the datasets that match this."),
    Key("prune", Text, "Only the datasets whose stats leave this possible."),
    Key("project", Texts, "Only these variables, and their coordinates."),
    Key("limit", Integer, "Only this many datasets."),
    ALLOWED,
    Key("storage_options", Open, "Settings and credentials for the object store. Default: the table's."),
];

/// Each kind of step with its keys, in the order of `StepKind`.
pub const STEPS: &[Key] = &[
    Key("ingest", Keys(LOAD), "Add new files."),
    Key("correct", Keys(LOAD), "Add files, and replace the datasets that have their keys."),
    Key("sync", Keys(SYNC), "Make the table mirror the files."),
    Key("compact", Keys(COMPACT), "Merge small fragments and drop deleted rows."),
    Key("cleanup", Keys(CLEANUP), "Remove versions that were superseded long enough ago."),
    Key("check", Keys(CHECK), "Stop the run unless the table meets conditions."),
    Key("tag", Keys(TAG), "Name the current version."),
    Key("export", Keys(EXPORT), "Write a file for each dataset, or the answer of a query."),
];

/// The JSON Schema of recipes, for editors.
pub fn json_schema() -> Value {
    let mut schema = object(RECIPE);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "ndkeep recipe".into();
    schema["required"] = json!(["version", "table", "steps"]);
    schema["properties"]["table"]["required"] = json!(["uri"]);
    schema
}

fn object(keys: &[Key]) -> Value {
    let template = json!({"type": "string", "pattern": "\\{[{%]"});
    let property = |Key(name, shape, description): &Key| {
        let mut schema = match shape {
            Text => json!({"type": ["string", "number"]}),
            Texts => json!({"type": ["string", "array"], "items": {"type": ["string", "number"]}}),
            Switch => json!({"anyOf": [{"type": "boolean"}, template]}),
            Integer => json!({"anyOf": [{"type": "integer"}, template]}),
            Quantity => json!({"type": ["string", "number"]}),
            Choice(choices) => json!({"anyOf": [{"enum": choices}, template]}),
            Open => json!({"type": ["object", "null"]}),
            Keys(keys) => object(keys),
            Entries(keys, required) => {
                let mut entry = object(keys);
                entry["required"] = keys[..*required].iter().map(|key| key.0).collect();
                json!({"type": ["array", "null"], "items": entry})
            }
            Steps => {
                let mut step = object(STEPS);
                (step["type"], step["minProperties"], step["maxProperties"]) = ("object".into(), 1.into(), 1.into());
                json!({"type": "array", "minItems": 1, "items": {"anyOf": [step, {"enum": ["compact", "cleanup"]}]}})
            }
        };
        schema["description"] = (*description).into();
        (name.to_string(), schema)
    };
    let properties: Map<_, _> = keys.iter().map(property).collect();
    json!({"type": ["object", "null"], "additionalProperties": false, "properties": properties})
}
