//! What a loading step does about the keys that `undo` has put on hold.

use super::loading::Loading;
use super::policy::{Candidate, Verdict};
use crate::error::Result;
use crate::report::Outcome;
use crate::run::session::Session;
use crate::table::{Attempt, Hold};

/// The verdict on a file whose key is on hold, unless it has other content than the hold is for.
pub fn judge(hold: &Hold, file: &Candidate) -> Option<Verdict> {
    let mut of_its_size = hold.contents.iter().filter(|(_, size)| file.fingerprint.may_have_size(Some(*size)));
    match file.digest {
        Some(digest) => of_its_size.any(|(held, _)| *held == digest).then_some(Verdict::Held),
        None => of_its_size.next().map(|_| Verdict::NeedsDigest),
    }
}

/// Ends the holds whose files this step has found with other content.
pub fn lift_overtaken(loading: &Loading, session: &mut Session) -> Result<()> {
    let listed = loading.context.sources.inventory.of(loading.step);
    let has_other_content = |key: &str, hold: &Hold| {
        listed.position_of(&hold.path).is_some_and(|file| {
            let is_stored =
                matches!(loading.outcome(file), Some(Outcome::Added | Outcome::Replaced | Outcome::Unchanged));
            is_stored && loading.key(file) == key
        })
    };
    if session.ledger.holds.is_empty() {
        return Ok(());
    }
    // A hold that is newer than the step's look at the file says nothing about what the step has seen.
    let seen = &loading.holds_at_start;
    let ledger = &mut session.ledger;
    session.table.retrying(|table| {
        table.update_ledger(ledger)?;
        let mut holds = ledger.holds_in_force();
        holds.retain(|key, hold| seen.get(key) != Some(hold) || !has_other_content(key, hold));
        let released = ledger.holds.len() - holds.len();
        if released == 0 {
            return Ok(Attempt::Done(()));
        }
        table.set_holds(&holds, &loading.context.note_for(loading.step).with_counts([("released", released)]))
    })
}
