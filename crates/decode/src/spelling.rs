//! Finds what a misspelled name was meant to be.

/// The known name that is nearest to a wrong one, if any is near enough to suggest.
pub fn nearest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = wrong.to_lowercase();
    let distance = |name: &str| strsim::damerau_levenshtein(&wrong, &name.to_lowercase());
    let near = |name: &&str| {
        let lower = name.to_lowercase();
        distance(name) <= (name.len() / 3).max(1) + 1
            || wrong.len() > 2 && (lower.contains(&wrong) || wrong.contains(&lower))
    };
    known.into_iter().filter(|_| wrong.len() <= 256).filter(near).min_by_key(|name| distance(name))
}
