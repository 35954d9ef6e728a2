//! Files as people save them load alike.

use serde_json::json;

use crate::folder::{Folder, MOCK, first_request, own_tool, tool_names};

const CLEAN: &str = "---
name: support
description: \"Helps. Triggers on: 'orders', it's quick\"
tools: [read, grep]
webhooks:
  - name: status
    method: POST
    url: \"https://shop.example/#{id}\"
    parameters: { id: { type: string } }
---
Grüße from #{shop}.

---

Below the rule.
";

fn utf16(text: &str) -> Vec<u8> {
    std::iter::once(0xfeff).chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

#[tokio::test]
async fn each_way_of_saving_an_agent_gives_the_same_agent() {
    let unquoted = CLEAN.replace(
        "\"Helps. Triggers on: 'orders', it's quick\"",
        "Helps. Triggers on: 'orders', it's quick",
    );
    let texts = [
        CLEAN.to_owned(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        format!("\u{feff}{CLEAN}"),
        format!("\n  \n{CLEAN}"),
        CLEAN.replacen("---\n", "--- \t\n", 2),
        CLEAN.trim_end().to_owned(),
        CLEAN.replace("[read, grep]", "read, grep,"),
        CLEAN.replace("[read, grep]", "\n- read\n- grep"),
        CLEAN.replace("POST", "post"),
        CLEAN.replace("\"https://shop.example/#{id}\"", "https://shop.example/#{id}  # see #{id}"),
        CLEAN.replace("name: support\n", "# about #{shop}\n"),
        unquoted.replace("on: 'orders'", "on:\n  'orders'"),
        format!("\u{feff}{}", unquoted.replace('\n', "\r\n")),
    ];
    for bytes in texts.into_iter().map(String::into_bytes).chain([utf16(CLEAN)]) {
        let folder = Folder::new(MOCK);
        folder.file("support", &bytes);
        let loader = folder
            .loader()
            .tool(own_tool("read"))
            .tool(own_tool("grep"))
            .variable("shop", "Berlin");
        let project = loader
            .clone()
            .load()
            .unwrap_or_else(|error| panic!("{error}\n{}", String::from_utf8_lossy(&bytes)));
        assert!(project.warnings().is_empty(), "{}", project.warnings());
        assert_eq!(
            project.list("").unwrap()[0].profile.description,
            "Helps. Triggers on: 'orders', it's quick"
        );
        let status = project.tool("support", "status").await.unwrap();
        let sent = status.dry_run(agent_core::Identity::local(), json!({"id": "7"})).await.unwrap();
        assert!(sent.starts_with("POST https://shop.example/7"), "{sent}");

        let request = first_request(loader, "support").await;
        assert_eq!(request.messages[0].text(), "Grüße from Berlin.\n\n---\n\nBelow the rule.");
        assert_eq!(tool_names(&request), ["read", "grep", "status"]);
    }
}

#[tokio::test]
async fn each_way_of_saving_the_settings_gives_the_same_values() {
    let clean = "[variables]\nshop = \"Zürich\"\nsize = 1_000\nday = 2027-01-05\nnote = \"\"\"a\nb\"\"\"\nowner.id = 0x10\n";
    for bytes in [
        clean.into(),
        clean.replace('\n', "\r\n").into(),
        format!("\u{feff}{clean}").into(),
        utf16(clean),
    ] {
        let folder = Folder::empty();
        folder
            .write("agents.toml", bytes)
            .file("a", "---\n---\n#{shop} #{size} #{day} #{note} #{owner.id}");
        assert_eq!(
            first_request(folder.loader(), "a").await.messages[0].text(),
            "Zürich 1000 2027-01-05 a\nb 16"
        );
    }
}

#[tokio::test]
async fn unquoted_values_keep_what_was_typed() {
    let folder = Folder::new(MOCK);
    let keys = "webhooks:
  - name: 007
    url: https://shop.example/
    headers: { X-Version: 1.10 }
    mock_response_enabled: yes
    timeout_secs: '5'
    mock_response: { country: no, phone: +15550100, zip: 01234, big: 123456789012345678901234, n: 3, ok: true, none: ~ }";
    let project = folder.agent("a", keys).loader().load().unwrap();
    let (tool, me) = (project.tool("a", "007").await.unwrap(), agent_core::Identity::local);
    assert!(tool.dry_run(me(), json!({})).await.unwrap().contains("x-version: 1.10"));
    assert_eq!(
        tool.call(me(), json!({}), |_| false).await.unwrap().unwrap().to_value(),
        json!({"country": "no", "phone": "+15550100", "zip": "01234", "big": "123456789012345678901234", "n": 3, "ok": true, "none": null})
    );
}

#[tokio::test]
async fn anchors_and_merge_keys_share_settings() {
    let folder = Folder::new(MOCK);
    folder.agent("a", "webhooks:\n  - &first { name: one, url: https://shop.example/, description: Shared. }\n  - { <<: *first, name: two }");
    let request = first_request(folder.loader(), "a").await;
    assert_eq!(tool_names(&request), ["one", "two"]);
    assert!(request.tools[1].description.contains("Shared."));
}

#[test]
fn a_name_for_people_leaves_the_key_to_the_file() {
    let folder = Folder::new(MOCK);
    let project = folder.agent("architect.agent", "name: .NET Architect").loader().load().unwrap();
    let listed = project.list("").unwrap();
    assert_eq!(
        (&*listed[0].profile.key, &*listed[0].profile.name),
        ("architect", ".NET Architect")
    );
}

#[test]
fn nothing_that_may_be_an_agent_is_skipped_in_silence() {
    let folder = Folder::new(MOCK);
    for name in ["README.md", ".DS_Store", "._a.md", "a.md~", "b.md.txt", "team/c.md"] {
        folder.write(&format!(".agents/agents/{name}"), "text");
    }
    folder
        .assert_faults(&[("b.md.txt:1: warning", "not loaded"), ("team:1: warning", "not loaded")]);
}

#[test]
#[ignore = "needs the public agent files in $SHARED_DATA/profiles"]
fn public_agent_files_load_or_name_their_fault() {
    let profiles = std::path::Path::new(&std::env::var("SHARED_DATA").unwrap()).join("profiles");
    // Each file, its key, and how many of other products' tools it names.
    let expected = [
        ("block-description.md", "gallery-researcher", Some(2)),
        ("colon-in-description.md", "assumption-mapping", Some(7)),
        ("comma-tools.md", "m365-admin", Some(6)),
        ("crlf.md", "unused-code-cleaner", Some(6)),
        ("empty-tools.md", "arm-cortex-expert", Some(0)),
        ("escaped-newlines.md", "silent-failure-hunter", Some(0)),
        ("flow-tools-rule-in-body.md", "conversation-analyzer", Some(2)),
        ("generated-examples.md", "plan-reviewer", Some(0)),
        ("minimal.md", "ci-watcher", Some(0)),
        ("model-list.agent.md", "model-list", None),
        ("nested-mcp.agent.md", "nested-mcp", Some(5)),
    ];
    for (name, key, tools) in expected {
        let (folder, text) =
            (Folder::new(MOCK), std::fs::read_to_string(profiles.join(name)).unwrap());
        let found = folder.write(&format!(".agents/agents/{name}"), &text).check();
        let errors: Vec<_> = found.iter().filter(|fault| fault.is_error()).collect();
        assert!(
            errors.iter().all(|fault| fault.message.starts_with("there is no tool")),
            "{found}"
        );
        assert!(tools.map_or(!errors.is_empty(), |tools| errors.len() == tools), "{found}");

        // Tools that this product does not have are all that keeps the file from loading.
        let is_tool = |line: &&str| {
            line.starts_with("tools:") || (name.starts_with("nested") && line.starts_with("  - "))
        };
        let without_tools: String =
            text.split_inclusive('\n').filter(|line| !is_tool(line)).collect();
        let project =
            folder.write(&format!(".agents/agents/{name}"), without_tools).loader().load().unwrap();
        let profile = project.list("").unwrap()[0].profile;
        assert_eq!(&*profile.key, key);
        let first_line = text.lines().find_map(|line| line.strip_prefix("description: ")).unwrap();
        assert!(
            first_line.starts_with('>')
                || profile.description == first_line.trim().trim_matches('"'),
            "{name}"
        );
    }
    let folder = Folder::new(MOCK);
    folder.file("explore", std::fs::read(profiles.join("no-front-matter.md")).unwrap());
    folder.assert_faults(&[("explore.md:2: error", "begins with front matter")]);
}

#[tokio::test]
async fn instructions_may_be_a_text_or_hold_colons() {
    for (written, expected) in [
        ("instructions: Be brief.", &["Be brief."][..]),
        ("instructions: Tone: warm", &["Tone: warm"]),
        (
            "instructions: |\n  - Be brief.\n  2. Tone: warm,\n  and calm.",
            &["Be brief.", "Tone: warm,\nand calm."],
        ),
        ("instructions: >\n  Be\n  brief.", &["Be brief."]),
        (
            "instructions:\n- Say: \"it's 5\"\n- Steps: one: two\n  three\n- 'Quoted: yes'\n- Ends with:",
            &["Say: \"it's 5\"", "Steps: one: two three", "Quoted: yes", "Ends with:"],
        ),
        ("instructions: [Tone: warm, Be brief.]", &["Tone: warm", "Be brief."]),
    ] {
        let (ours, plain) = (Folder::new(""), Folder::new(""));
        ours.agent("a", &format!("{written}\ntemperature: 0"))
            .assert_faults(&[("a.md:1: warning", "no model")]);
        plain.agent("a", &format!("instructions: {}", serde_json::json!(expected)));
        let prompt = async |folder: &Folder| {
            first_request(folder.loader(), "a").await.messages[0].text().into_owned()
        };
        assert_eq!(prompt(&ours).await, prompt(&plain).await);
    }
}

#[tokio::test]
async fn memory_may_be_a_switch() {
    let folder = Folder::new("");
    for (written, like) in [("memory: true", "memory: {}"), ("memory: off", "")] {
        folder.agent("a", written).agent("b", like);
        let (a, b) =
            (first_request(folder.loader(), "a").await, first_request(folder.loader(), "b").await);
        assert_eq!((a.tools.len(), a.tools.is_empty()), (b.tools.len(), like.is_empty()));
    }
}

#[test]
fn another_products_label_is_an_error_that_names_our_key() {
    let folder = Folder::new(crate::folder::MOCK);
    for (keys, remedy) in [
        ("memory_enabled: true", "write `enabled` under `memory`"),
        ("Store to scope: agent", "write `store_to` under `memory`"),
        ("memory: { store_to_scope: agent }", "write `store_to`"),
        ("maxContextTokens: 8000", "write `max_tokens` under `context`"),
        ("context: { max_active_messages: 9 }", "write `max_messages`"),
        ("global_node: true", "write `global`"),
        ("agent_type: proxy", "write `type`"),
        ("webhooks: [{ name: w, url: 'https://a.example', http_method: POST }]", "write `method`"),
        ("base_url: https://a.example", "write `endpoint` under `a2a`"),
        ("a2a: { base_url: 'https://a.example' }\ntransport: a2a-remote", "write `endpoint`"),
    ] {
        let found = folder.agent("a", keys).check();
        assert!(
            found.iter().any(|fault| fault.is_error() && fault.message.contains(remedy)),
            "{keys}: {found}"
        );
    }
}
