//! Finds what a misspelled name was meant to be.

/// The known name that is nearest to a wrong one, if any is near enough to suggest.
pub fn nearest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = wrong.to_lowercase();
    let distance = |name: &str| strsim::damerau_levenshtein(&wrong, &name.to_lowercase());
    let near = |name: &&str| {
        let lower = name.to_lowercase();
        // A name of one or two letters is near almost anything.
        distance(name) <= ((name.len() / 3).max(1) + 1).min(name.len().max(wrong.len()).saturating_sub(1))
            || wrong.len().min(name.len()) > 2 && (lower.contains(&wrong) || wrong.contains(&lower))
    };
    known.into_iter().filter(|_| wrong.len() <= 256).filter(near).min_by_key(|name| distance(name))
}
