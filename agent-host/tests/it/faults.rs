//! Every fault is reported at once, with its file, line and remedy, and with no secret.

use crate::folder::{Folder, MOCK, own_tool};

#[test]
fn one_file_has_all_its_faults_reported_at_once() {
    let folder = Folder::new(MOCK);
    folder.agent("billing", "").agent(
        "a",
        "descripton: Helps.
color: orange
temperature: 9
delegates:
  - billing
  - biling
webhooks:
  - name: broken
    method: FETCH
  - name: status
    ulr: https://shop.example/
    retries: many
    jmespath_query: 'a[['
memory: { limit: 50, store_to: agnet }
context: { hidden_senders: [billling] }
model: defualt",
    );
    folder.assert_faults(&[
        ("a.md:2: error", "did you mean `description`?"),
        ("a.md:3: warning", "`color` is not one of our keys"),
        ("a.md:4: error", "temperature: must be from 0 to 2"),
        ("a.md:7: error", "no agent `biling`: did you mean `billing`?"),
        ("a.md:9: error", "`url` is missing"),
        ("a.md:10: error", "`POST`"),
        ("a.md:12: error", "did you mean `url`?"),
        ("a.md:13: error", "a whole number"),
        ("a.md:14: error", "webhooks.jmespath_query"),
        ("a.md:15: error", "from 1 to 20"),
        ("a.md:15: error", "did you mean `agent`?"),
        ("a.md:16: error", "did you mean `billing`?"),
        ("a.md:17: error", "did you mean `default`?"),
    ]);
}

#[test]
fn each_slip_gets_one_fault_with_its_remedy() {
    let hook = "webhooks:\n  - name: w\n    url: https://shop.example/\n";
    let cases = [
        (
            format!("{hook}    headers:\n      Authorization: Bearer #{{token}}"),
            "6: error",
            "in quotes",
        ),
        (
            format!("{hook}    headers: {{ Authorization: Bearer #{{token}} }}"),
            "5: error",
            "in quotes",
        ),
        (format!("{hook}    headers:\n      X-Key: #{{token}}"), "6: error", "in quotes"),
        (format!("{hook}require_approval: true"), "5: error", "indent it under `webhooks`"),
        (
            format!("{hook}  - name: w\n    url: https://shop.example/"),
            "5: error",
            "two tools have this name",
        ),
        (format!("{hook}tools: [ww]"), "5: error", "did you mean `w`?"),
        ("description: Handles ticket #12 and more".into(), "2: warning", "drops the rest"),
        (
            "description: One\ntwo, unindented\ntools: []".into(),
            "3: error",
            "indent lines that continue",
        ),
        ("description: One\n  global: true".into(), "3: error", "not valid YAML"),
        ("description: a\ndescription: b".into(), "3: error", "given twice"),
        ("memory:\n\tlimit: 3".into(), "3: error", "indent with spaces"),
        ("role: { Note: be brief }".into(), "2: error", "in quotes if it holds a colon"),
        ("tools: Agent(a, b)".into(), "2: error", "no tool `Agent(a, b)`"),
        ("prompt: Another.".into(), "4: error", "given both"),
        ("type: proxxy\ntemperature: 1".into(), "2: error", "did you mean `proxy`?"),
        ("description: One.\nUse it when: asked".into(), "3: error", "indent the line"),
        ("memory:\n\u{a0}\u{a0}limit: 3".into(), "3: error", "no-break space"),
        ("name:\u{a0}a".into(), "2: error", "no-break space"),
        ("---\nglobal: false".into(), "2: error", "before it has any key"),
        ("type: proxy".into(), "1: error", "at least one tool"),
        (format!("type: proxy\n{hook}temperature: 1"), "6: error", "does not apply to a proxy"),
        ("a2a: { endpoint: https://a.example }".into(), "2: error", "add `transport: a2a-remote`"),
        ("transport: a2a-remote".into(), "2: error", "needs an `a2a` block"),
        (
            "transport: a2a-remote\na2a:\n  endpoint: http://a.example".into(),
            "4: error",
            "a2a.endpoint",
        ),
        ("optimizer: a".into(), "1: error", "name the agent that judges"),
        ("parent: a".into(), "2: error", "circle"),
        ("database: archive".into(), "2: error", "no such database"),
        ("model: sonnet".into(), "2: warning", "`default` is used"),
        ("mcp-servers: {}".into(), "2: warning", "ours is `mcp_servers`"),
        ("budget: [1, 2]".into(), "2: error", "keys with values"),
        (
            "knowledge_bases: [{ name: k, paths: [nowhere] }]".into(),
            "2: error",
            "no file or folder",
        ),
        ("output:\n  fields:\n    - { name: a, type: text }".into(), "4: error", "`string`"),
    ];
    for (keys, place, words) in cases {
        Folder::new(&format!("{MOCK}[a2a]\nrole = 'consume'"))
            .agent("a", &keys)
            .assert_faults(&[(&format!("a.md:{place}"), words)]);
    }
}

#[test]
fn a_file_that_cannot_be_parsed_is_one_fault_and_never_an_agent() {
    let cases: [(&[u8], _, _); 6] = [
        (
            b"---\n# Limits\n---\nbudget: { steps: 1 }\n---\nHi",
            "a.md:3: error",
            "before it has any key",
        ),
        (b"", "a.md:1: error", "begins with front matter"),
        (b"\n--\nname: a\n---\nHi", "a.md:2: error", "begins with front matter"),
        (b"---\nname: a\nHi", "a.md:1: error", "never ends"),
        (b"---\nJust words.\n---\nHi", "a.md:2: error", "`key: value`"),
        (b"---\nname: a\n---\nGr\xfc\xdfe", "a.md:4: error", "save the file as UTF-8"),
    ];
    for (bytes, place, words) in cases {
        Folder::new(MOCK)
            .file("a", bytes)
            .agent("b", "delegates: a\nparent: a\nmodel: inherit")
            .assert_faults(&[(place, words)]);
    }
}

#[test]
fn the_settings_have_all_their_faults_reported_at_once() {
    let folder = Folder::new(
        "[models.default]
provider = \"opnai\"
[models.fast]
provider = \"openai\"
modle = \"m\"
base_url = \"localhost\"
[variabels]
[databases.default]
sqlight = \"x\"
[a2a]
role = \"consumer\"
card_refresh_secs = 5",
    );
    folder.agent("a", "").agent("b", "model: fast").assert_faults(&[
        ("agents.toml:2: error", "did you mean `openai`?"),
        ("agents.toml:5: error", "did you mean `model`?"),
        ("agents.toml:6: error", "http or https URL"),
        ("agents.toml:7: error", "did you mean `variables`?"),
        ("agents.toml:9: error", "`sqlite`"),
        ("agents.toml:11: error", "did you mean `consume`?"),
        ("agents.toml:12: error", "from 60 to"),
    ]);
}

#[test]
fn a_secret_in_the_wrong_place_is_never_repeated() {
    const SECRET: &str = "sk-Zq81hTw0pLx93Vb7";
    let model = "[models.default]\nprovider = \"openai\"\nmodel = \"m\"\n";
    let settings = [
        format!("{model}api_key = \"{SECRET}\""),
        format!("{model}api_key_env = \"{SECRET}\""),
        format!("{model}api_key_env = {SECRET}"),
        format!("{model}retries = \"{SECRET}\""),
        format!("{model}base_url = \"https://me:{SECRET}@a.example\""),
        format!("[secrets]\ntoken = \"{SECRET}\""),
        format!("[secrets]\ntoken = \"{SECRET}"),
        format!("secrets = \"{SECRET}\""),
        format!("[databases.default]\npostgres = \"postgres://me:{SECRET}@a.example/db\""),
        format!("[databases]\ndefault = \"postgres://me:{SECRET}@a.example/db\""),
    ];
    let remote = "transport: a2a-remote\na2a:\n  endpoint: https://a.example\n  credentials:";
    let hook = "webhooks:\n  - name: w\n    url: https://a.example/\n   ";
    let agents = [
        format!("{remote} {{ apiKey: {SECRET} }}"),
        format!("{remote} {SECRET}"),
        format!("{remote} {{ apiKey: \"{SECRET} }}"),
        format!("{hook} headers: Bearer {SECRET}"),
        format!("{hook} auth: {SECRET}"),
        format!("{hook} auth: {{ type: bearer, token: {SECRET} }}"),
        format!("{hook} method: {SECRET}"),
        format!("{remote} {{ apiKey:{SECRET} }}"),
        format!("{remote} {{ apiKey={SECRET}, other: KEY }}"),
        format!("{hook} headers: {{ Authorization:Bearer {SECRET} }}"),
        format!("{hook} headers: {{ \"Authorization: Bearer {SECRET}\" }}"),
        format!("{hook} auth: {{ type: bearer, token:{SECRET} }}"),
    ];
    let folders = settings
        .iter()
        .map(|settings| (settings.as_str(), ""))
        .chain(agents.iter().map(|keys| (MOCK, keys.as_str())));
    for (settings, keys) in folders {
        let found = Folder::new(settings).agent("a", keys).check();
        assert!(found.has_errors(), "{settings}\n{keys}");
        assert!(!format!("{found} {found:?}").contains(&SECRET[3..]), "{found}");
    }
}

#[test]
fn a_secret_in_a_prompt_is_found_before_any_run() {
    let folder = Folder::new(&format!("{MOCK}[secrets]\ntoken = \"TOKEN\""));
    folder
        .file("a", "---\n---\n\nUse #{token}.")
        .assert_faults(&[("a.md:4: error", "`token` is a secret")]);
}

#[test]
fn a_misspelt_tool_of_the_application_suggests_the_right_one() {
    let folder = Folder::new(MOCK);
    let error = folder
        .agent("a", "tools: lookup_ordr")
        .loader()
        .tool(own_tool("lookup_order"))
        .check()
        .unwrap();
    assert!(
        error.to_string().contains(
            "a.md:2: error: tools: there is no tool `lookup_ordr`: did you mean `lookup_order`?"
        ),
        "{error}"
    );
}

#[test]
fn two_files_with_one_key_name_each_other() {
    Folder::new(MOCK)
        .agent("a", "name: same")
        .agent("b", "name: same")
        .assert_faults(&[("b.md:2: error", "a.md has the key `same` too")]);
}

#[test]
fn check_reads_the_documents_of_knowledge_bases() {
    let folder = Folder::new(MOCK);
    folder
        .agent("a", "knowledge_bases: [{ name: k, paths: docs }]")
        .write("docs/a.md", "Text.")
        .write("docs/scan.pdf", "%PDF");
    folder.assert_faults(&[("a.md:2: warning", "scan.pdf is not")]);
    let found = folder.write("docs/b.txt", b"\0\x01\xff\xfe binary").check();
    assert!(found.has_errors() && found.to_string().contains("b.txt"), "{found}");
}

#[test]
fn a_setting_outside_its_block_is_never_dropped() {
    let cases = [
        ("hidden_senders: [a]", "2: error", "under `context`"),
        ("time_secs: 5", "2: error", "under `budget`"),
        ("store_to: agent", "2: error", "under `memory`"),
        ("require_approval: true", "2: error", "indent it under"),
        ("max_tokens: 100", "2: warning", "under `context`"),
        ("output: { sample: { greeting: Hello, world } }", "2: error", "holds a comma in quotes"),
    ];
    for (keys, place, words) in cases {
        Folder::new(MOCK).agent("a", keys).assert_faults(&[(&format!("a.md:{place}"), words)]);
    }
}

#[test]
fn check_says_when_remote_agents_are_not_enabled() {
    let remote = "transport: a2a-remote\na2a: { endpoint: 'https://a.example' }";
    Folder::new(MOCK)
        .agent("a", remote)
        .assert_faults(&[("a.md:2: warning", "role = \"consume\"")]);
    Folder::new("[a2a]\nrole = 'consume'").agent("a", remote).assert_faults(&[]);
}
