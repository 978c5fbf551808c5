//! One entry of `read.fixes`.

use std::collections::BTreeMap;

use ndkeep_decode::cf::may_count_time;
use ndkeep_decode::dataset::Attribute;
use ndkeep_decode::extract::affects_decoding;
use ndkeep_decode::extract::shaping::Renaming;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::error::Result;
use crate::query::expression::{Expression, Name, Part, Relation};
use crate::table::{AppliedFix, Reach};

/// A fix as the recipe has it, with its templates rendered. An attribute without a value is removed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Terms {
    pub name: String,
    pub why: Option<String>,
    pub when: Option<String>,
    /// Each a variable, an attribute, and its value.
    pub attributes: Vec<(String, String, Option<Attribute>)>,
    pub global_attributes: Vec<(String, Option<Attribute>)>,
    /// Each a variable and an expression.
    pub set: Vec<(String, String)>,
    pub only_where: Option<String>,
    pub rename: BTreeMap<String, String>,
    pub drop: Vec<String>,
}

/// A fix, and what follows from its terms.
#[derive(Clone, Serialize, Deserialize)]
pub struct Fix {
    pub terms: Terms,
    pub record: AppliedFix,
    /// The names in its `when`.
    #[serde(skip)]
    pub(super) asks: Vec<Name>,
    /// The names in its `set` and `where`.
    #[serde(skip)]
    uses: Vec<Name>,
}

/// The parsed expressions of one fix.
pub(super) struct Expressions {
    pub when: Option<Expression>,
    pub set: Vec<Expression>,
    pub only_where: Option<Expression>,
}

impl Terms {
    pub(super) fn parse(&self) -> Result<Expressions> {
        Ok(Expressions {
            when: self.when.as_ref().map(|text| Expression::parse(text, Relation::Datasets)).transpose()?,
            set: self.set.iter().map(|(_, text)| Expression::parse(text, Relation::Points)).collect::<Result<_>>()?,
            only_where: self.only_where.as_ref().map(|text| Expression::parse(text, Relation::Points)).transpose()?,
        })
    }

    /// Its `drop` and `rename`, if it has either.
    pub(super) fn renaming(&self) -> Option<Renaming> {
        (!self.drop.is_empty() || !self.rename.is_empty()).then(|| Renaming::new(&self.drop, &self.rename))
    }

    /// Whether it surely renames, drops or decodes a variable in another way. Other `units` may do that too.
    pub(super) fn changes_reading(&self) -> bool {
        let changes_decoding = |(_, name, value): &(String, String, Option<Attribute>)| match name.as_str() {
            "units" => value.as_ref().and_then(Attribute::as_text).is_some_and(may_count_time),
            _ => affects_decoding(name),
        };
        !self.drop.is_empty() || !self.rename.is_empty() || self.attributes.iter().any(changes_decoding)
    }

    fn reach(&self) -> Reach {
        let mut global_attributes: Vec<String> = self.global_attributes.iter().map(|(name, _)| name.clone()).collect();
        if self.changes_reading() {
            global_attributes.extend((!self.rename.is_empty()).then(|| "coordinates".into()));
            return Reach { all_variables: true, global_attributes, ..Reach::default() };
        }
        Reach {
            all_variables: false,
            values: self.set.iter().map(|(variable, _)| variable.clone()).collect(),
            attributes: self.attributes.iter().map(|(variable, name, _)| (variable.clone(), name.clone())).collect(),
            global_attributes,
        }
    }
}

/// Rows store it, so every release must give the same for the same fix.
fn digest(value: serde_json::Value) -> String {
    blake3::hash(value.to_string().as_bytes()).to_hex()[..16].into()
}

impl Fix {
    /// Fails if an expression is wrong for any file.
    pub fn new(mut terms: Terms) -> Result<Self> {
        // The order of a map's keys means nothing, so changing it must read no file.
        terms.set.sort();
        terms.drop.sort();
        terms.attributes.sort_by(|left, right| (&left.0, &left.1).cmp(&(&right.0, &right.1)));
        terms.global_attributes.sort_by(|left, right| left.0.cmp(&right.0));

        let Expressions { when, set, only_where } = terms.parse()?;
        let value = |value: &Option<Attribute>| value.as_ref().map(ndkeep_decode::dataset::json::attribute);
        let action = json!([
            Vec::from_iter(terms.attributes.iter().map(|(variable, name, new)| (variable, name, value(new)))),
            Vec::from_iter(terms.global_attributes.iter().map(|(name, new)| (name, value(new)))),
            Vec::from_iter(terms.set.iter().zip(&set).map(|((name, _), expression)| (name, &expression.wording))),
            only_where.as_ref().map(|expression| &expression.wording),
            terms.rename,
            terms.drop,
        ]);
        let record = AppliedFix {
            name: terms.name.clone(),
            why: terms.why.clone(),
            condition: digest(json!(when.as_ref().map(|expression| &expression.wording))),
            action: digest(action),
            reach: terms.reach(),
        };
        let asks = when.map(|expression| expression.names).unwrap_or_default();
        let uses = set.into_iter().chain(only_where).flat_map(|expression| expression.names).collect();
        Ok(Self { terms, record, asks, uses })
    }

    /// Whether a row that has these fixes no longer tells if its file meets this one's `when`.
    pub(super) fn is_hidden_by(&self, applied: &[AppliedFix]) -> bool {
        applied.iter().any(|fix| self.asks.iter().any(|name| covers(&fix.reach, name)))
    }

    /// Whether it makes no difference which of two fixes comes first.
    pub(super) fn commutes_with(&self, other: &Self) -> bool {
        let disturbs = |first: &Self, second: &Self| {
            let Terms { set, attributes, global_attributes, .. } = &second.terms;
            let variables = set.iter().map(|(name, _)| name).chain(attributes.iter().map(|(name, ..)| name));
            let variables = variables.map(|name| Name::Variable(name.clone(), Part::Itself));
            let attributes =
                attributes.iter().map(|(owner, name, _)| Name::Variable(owner.clone(), Part::Attribute(name.clone())));
            let globals = global_attributes.iter().map(|(name, _)| Name::Global(name.clone()));
            let mut involved = variables.chain(attributes).chain(globals).chain(second.uses.iter().cloned());
            involved.any(|name| covers(&first.record.reach, &name))
        };
        !disturbs(self, other) && !disturbs(other, self)
    }
}

fn covers(reach: &Reach, name: &Name) -> bool {
    let has_attribute =
        |variable: &str, name: &str| reach.attributes.iter().any(|(owner, own)| owner == variable && own == name);
    match name {
        Name::Source(_) => false,
        Name::Global(name) => reach.global_attributes.contains(name),
        Name::Variable(..) if reach.all_variables => true,
        // With its old units, the variable may have been decoded as times.
        Name::Variable(variable, Part::Attribute(name)) => {
            has_attribute(variable, name) || affects_decoding(name) && has_attribute(variable, "units")
        }
        Name::Variable(variable, Part::Min | Part::Max) if has_attribute(variable, "units") => true,
        Name::Variable(variable, _) => reach.values.contains(variable),
    }
}

/// Why a dataset has other values after these fixes than after those, unless it has the same.
pub fn describe_change(before: &[AppliedFix], after: &[AppliedFix]) -> Option<String> {
    if before.iter().map(|fix| &fix.action).eq(after.iter().map(|fix| &fix.action)) {
        return None;
    }
    let has_action = |fixes: &[AppliedFix], fix: &AppliedFix| fixes.iter().any(|other| other.action == fix.action);
    let has_name = |fixes: &[AppliedFix], fix: &AppliedFix| fixes.iter().any(|other| other.name == fix.name);
    let mut changes = Vec::new();
    for fix in after.iter().filter(|fix| !has_action(before, fix) || !has_name(before, fix)) {
        changes.push(format!("fix {} {}", fix.name, if has_name(before, fix) { "changed" } else { "added" }));
    }
    changes.extend(before.iter().filter(|fix| !has_name(after, fix)).map(|fix| format!("fix {} removed", fix.name)));
    Some(if changes.is_empty() { "fixes reordered".into() } else { changes.join(", ") })
}
