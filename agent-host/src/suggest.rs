//! The name that someone most likely meant.

/// More names than this are no help in a message.
const MAX_LISTED: usize = 24;
/// No name is this long, and comparing takes time.
const MAX_NAME_BYTES: usize = 128;

/// The name that differs from `word` by a typo or two, or that `word` is short for.
pub(crate) fn closest<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if word.len() > MAX_NAME_BYTES {
        return None;
    }
    let fold = |text: &str| text.replace(['-', '_', ' '], "").to_lowercase();
    let word = fold(word);
    let allowed = if word.len() <= 5 { 1 } else { 2 };
    let slips = |name: &str| {
        let name = fold(name);
        let is_short_for = word.len() >= 3 && name.starts_with(&word);
        Some(strsim::osa_distance(&word, &name)).filter(|slips| *slips <= allowed || is_short_for)
    };
    let near = names.into_iter().filter_map(|name| Some((slips(name)?, name)));
    near.min().map(|(_, name)| name)
}

/// What to write in place of `word`: the closest name, or else a list of the names, or else `otherwise`.
pub(crate) fn remedy<'a>(
    word: &str,
    names: impl IntoIterator<Item = &'a str>,
    otherwise: &str,
) -> String {
    let names = Vec::from_iter(names);
    match closest(word, names.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None if (1..=MAX_LISTED).contains(&names.len()) => match otherwise {
            "" => format!("use {}", choice(&names)),
            _ => format!("use {}, or {otherwise}", choice(&names)),
        },
        None => otherwise.to_owned(),
    }
}

fn choice(names: &[&str]) -> String {
    match names {
        [name] => format!("`{name}`"),
        _ => format!("one of `{}`", names.join("`, `")),
    }
}
