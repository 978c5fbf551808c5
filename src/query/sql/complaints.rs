//! DataFusion's complaints about a statement, which come as text alone, in fewer words and with a remedy.

use regex::Regex;

use crate::error::Error;
use crate::table::dialect;

pub const TYPES_HINT: &str = "compare numbers with numbers, text with 'text', and times with '2026-07-01 12:00'; \
                              CAST changes a type, and TRY_CAST gives null where it cannot";
pub const NAMES_HINT: &str = "give the columns names of their own with AS";
const OTHER_HINT: &str = "say it another way; https://datafusion.apache.org/user-guide/sql has the language";

/// A pattern, the message that is made of it, and a hint. `word` is where the statement is at fault.
const KNOWN: [(&str, &str, &str); 13] = [
    (
        r"Function '(?<word>avg|mean)' failed to match.*received Timestamp",
        "$word takes no times",
        "write to_timestamp(avg(to_unixtime(x)))",
    ),
    (
        r"Function '(?<word>\w+)' failed to match.*received Boolean",
        "$word takes no conditions",
        "write count(*) FILTER (WHERE ...), or CAST(... AS int)",
    ),
    (r"argument types '(?<word>\w+)\((?<types>.*)\)'", "$word does not take ($types)", TYPES_HINT),
    (
        r"Invalid function '(?<word>year|month|day|hour|minute|second)'",
        "there is no function `$word`",
        "write extract($word FROM x)",
    ),
    (
        r#"comparison operation .*Struct\("min""#,
        "in `datasets`, a variable is not one value",
        "compare its bounds, as in TEMP.max > 30, or ask `points`",
    ),
    (
        r"Cannot cast string '(?<text>\d+-\d+.*)' to value of (Float|U?Int)",
        "'$text' is compared with a number",
        "times in a model calendar are numbers, in the variable's `units`",
    ),
    (
        r"Physical plan does not support logical expression (InSubquery|Exists|ScalarSubquery|SetComparison)",
        "a subquery of this kind cannot stand in this place",
        "move it to WHERE, or write a join",
    ),
    (
        r"Physical plan does not support logical expression (Aggregate|Window)Function",
        "an aggregate or a window function cannot stand in this place",
        "compute it in a subquery, under a name that no variable has",
    ),
    (
        r"^(?<cause>Column in \w+( BY)? must be in GROUP BY or an aggregate function)",
        "$cause",
        "add it to GROUP BY, or put it in an aggregate such as avg or any_value",
    ),
    (
        r"^(?<cause>Aggregate functions are not allowed in the (?<word>WHERE) clause)",
        "$cause",
        "use HAVING, or a subquery",
    ),
    (r"^(?<cause>(?<word>Order) by column out of bounds.*)", "$cause", "count the selected columns from 1"),
    (r"^(?<word>FETCH|TOP)\b", "$word is not supported", "write LIMIT"),
    (r"^(?<cause>Projections require unique.* have the same name)", "$cause", NAMES_HINT),
];

/// The error, and the word of the statement to point at. `help` is DataFusion's own remedy.
pub fn reword(complaint: &str, help: Option<String>) -> (Error, Option<String>) {
    for (pattern, message, hint) in KNOWN {
        if let Some(found) = Regex::new(pattern).expect("valid").captures(complaint) {
            let filled = |template| {
                let mut text = String::new();
                found.expand(template, &mut text);
                text
            };
            let word = found.name("word").map(|word| word.as_str().into());
            return (Error::usage(filled(message)).hint(filled(hint)), word);
        }
    }
    // The other lines list signatures or ask for a bug report.
    let message = complaint.lines().next().unwrap_or_default().trim_end_matches('.');
    if let Some(name) = message.strip_prefix("Invalid function ") {
        return (unknown_function(name.trim_matches('\'')), None);
    }
    let is_about_types = ["type", "cast", "coerc", "pars"].iter().any(|word| message.to_lowercase().contains(word));
    let hint = help.unwrap_or_else(|| if is_about_types { TYPES_HINT } else { OTHER_HINT }.into());
    (Error::usage(message).hint(hint), None)
}

/// DataFusion suggests a function however unlike it is.
fn unknown_function(name: &str) -> Error {
    let state = dialect::session(Default::default(), Default::default()).state();
    let all = state.aggregate_functions().keys().chain(state.scalar_functions().keys());
    let mut known: Vec<&str> = all.chain(state.window_functions().keys()).map(String::as_str).collect();
    known.sort_unstable();
    Error::usage(format!("there is no function `{name}`")).hint(OTHER_HINT).suggest(name, known)
}
