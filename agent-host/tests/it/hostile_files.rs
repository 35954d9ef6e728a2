//! Files that are too large, too deep or damaged are refused, and none crashes the loader.

use crate::folder::{Folder, MOCK};

#[test]
fn files_past_a_limit_are_refused() {
    let bomb: String = (1..30)
        .map(|level| format!("k{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1))
        .collect();
    let chain: String =
        (1..200).map(|level| format!("k{level}: &a{level} [*a{}]\n", level - 1)).collect();
    let stairs: String = (0..500).map(|level| format!("{}k:\n", " ".repeat(level))).collect();
    let cases = [
        (format!("description: {}", "x".repeat(1 << 20)), "larger than 1 MiB"),
        (format!("k: {}", "[".repeat(100_000)), "64 levels"),
        (stairs, "64 levels"),
        (format!("k0: &a0 x\n{bomb}"), "use fewer aliases"),
        (format!("k0: &a0 x\n{chain}"), "64 levels"),
        (
            format!("k: &a {}\nl: [{}]", "x".repeat(100_000), "*a, ".repeat(10_000)),
            "use fewer aliases",
        ),
        ("k: &a [*a]".into(), "its own anchor"),
        ("k: !include other.yaml".into(), "tags are not supported"),
    ];
    for (keys, words) in cases {
        Folder::new(MOCK).agent("a", &keys).assert_faults(&[("a.md:", words)]);
    }
    let deep = [
        "a = ".to_owned() + &"[".repeat(100_000),
        format!("[{}a]", "a.".repeat(100_000)),
        "#".repeat(2 << 20),
    ];
    for settings in deep {
        assert!(Folder::new(&settings).check().has_errors());
    }
}

#[test]
fn a_file_of_nothing_but_faults_gets_a_bounded_report() {
    let found =
        Folder::new(MOCK).agent("a", &format!("webhooks:\n{}", "  - 1\n".repeat(5_000))).check();
    assert!(
        found.len() <= 101 && found.to_string().contains("more faults than these"),
        "{}",
        found.len()
    );
}

#[test]
fn damaged_files_give_faults_on_lines_that_exist() {
    const PIECES: [&str; 22] = [
        "\n", "\n  ", "\t", ": ", "- ", "#", "#{", "}", "{", "[", "]", "\"", "'", "&a ", "*a",
        "!x ", "|\n", "---\n", "...\n", "é", "=", "? ",
    ];
    let originals = [
        (".agents/agents/support.md", include_str!("../../starter/support.md")),
        ("agents.toml", include_str!("../../starter/agents.toml")),
    ];
    let (mut random, mut refused) = (fastrand::Rng::with_seed(8), 0);
    for (path, original) in originals {
        let folder = Folder::empty();
        agent_host::init(folder.project()).unwrap();
        // Only faults in the damaged file are looked at, and building an agent takes most of the time.
        if path == "agents.toml" {
            folder.agent("support", "");
        }
        for _ in 0..400 {
            let mut text = original.to_owned();
            for _ in 0..random.usize(1..5) {
                let start = text.floor_char_boundary(random.usize(..text.len()));
                let end = text.floor_char_boundary(start + random.usize(..12));
                text.replace_range(start..end, PIECES[random.usize(..PIECES.len())]);
            }
            let found = folder.write(path, &text).check();
            refused += usize::from(found.has_errors());
            let lines = 1..=text.split('\n').count();
            assert!(
                found
                    .iter()
                    .filter(|fault| fault.file.ends_with(path))
                    .all(|fault| lines.contains(&fault.line)),
                "{found}\n{text}"
            );
        }
    }
    assert!((400..800).contains(&refused), "{refused}");
}

#[cfg(unix)]
#[test]
fn a_pipe_in_place_of_certificates_or_keys_is_not_waited_for() {
    let folder = Folder::new("[a2a]\nca_file = 'pipe'\ntrusted_jwks = 'pipe'");
    let made = std::process::Command::new("mkfifo").arg(folder.project().join("pipe")).status();
    assert!(made.unwrap().success());
    folder.assert_faults(&[
        ("agents.toml:2: error", "regular file"),
        ("agents.toml:3: error", "regular file"),
    ]);
}
