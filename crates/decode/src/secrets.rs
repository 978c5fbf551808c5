//! Keeps credentials out of messages, even when a server echoes them.

use std::sync::{LazyLock, Mutex};

/// Shorter values would blank out ordinary words.
const MIN_LENGTH: usize = 6;

/// What an entry of `headers` has before its name, among the other options.
pub const HEADER_PREFIX: &str = "headers.";

static SECRETS: LazyLock<Mutex<Vec<String>>> = LazyLock::new(|| {
    let names = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
    Mutex::new(names.iter().filter_map(|name| std::env::var(name).ok()).collect())
});

/// Whether an option's name, or a line that holds it, suggests a credential.
pub fn looks_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    let words = ["secret", "token", "password", "credential", "access_key", "account_key", "proxy", "authorization"];
    name.starts_with(HEADER_PREFIX) || words.iter().any(|word| name.contains(word))
}

/// Takes note of the values of those options that look like credentials.
pub fn register<'a>(options: impl IntoIterator<Item = (&'a String, &'a String)>) {
    let mut known = SECRETS.lock().expect("not poisoned");
    for (name, secret) in options.into_iter().filter(|(name, _)| looks_secret(name)) {
        // What a worker prints is redacted line by line.
        known.extend(secret.lines().map(|line| line.trim().to_owned()));
        known.push(secret.clone());
        if name.starts_with(HEADER_PREFIX) {
            // The token of `Bearer TOKEN` may show alone.
            known.extend(secret.split_whitespace().last().map(String::from));
        }
    }
    // The longest first, in case one holds another.
    known.sort_by(|left, right| right.len().cmp(&left.len()).then(left.cmp(right)));
    known.dedup();
}

/// Blanks every known credential in a text, and any user, password and query in a URL.
pub fn redact(mut text: String) -> String {
    static IN_URL: LazyLock<regex::Regex> = LazyLock::new(|| regex::Regex::new(r"://[^/\s@]+@").expect("valid"));
    static QUERY: LazyLock<regex::Regex> =
        LazyLock::new(|| regex::Regex::new(r#"(?i)(https?://[^?\n]*)\?[^\s/?=*]+=[^\s"']*"#).expect("valid"));
    if text.contains('?') {
        text = QUERY.replace_all(&text, "$1?***").into_owned();
    }
    for secret in SECRETS.lock().expect("not poisoned").iter().filter(|secret| secret.len() >= MIN_LENGTH) {
        text = text.replace(secret, "***");
    }
    if text.contains('@') { IN_URL.replace_all(&text, "://***@").into_owned() } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_blanked_whole_and_line_by_line() {
        let secret = "first-half\n  second-half";
        register([(&"Session_Token".to_owned(), &secret.to_owned()), (&"region".to_owned(), &"eu-west-1".to_owned())]);
        assert_eq!(redact(format!("{secret} in eu-west-1")), "*** in eu-west-1");
        assert_eq!(redact("got second-half".into()), "got ***");
    }
}
