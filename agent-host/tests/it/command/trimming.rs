//! `trim`.

use super::{Ended, finish};
use crate::folder::Folder;

const OLD: &str = r#"{"role":"user","content":"Old"},{"role":"assistant","content":"Yes"},"#;
const NEW: &str = r#"{"content":"Grüße","role":"user","x":1.10}"#;

async fn trim(args: &[&str], input: impl AsRef<[u8]>) -> Ended {
    finish(&mut Folder::empty().command(&[&["trim"], args].concat()), input).await
}

#[tokio::test]
async fn each_chat_comes_back_in_its_own_shape() {
    let input = format!(
        "[{OLD}{NEW}]\n{{\"model\":\"m\",\"messages\":[{OLD}{NEW}]}}\n\n{{\n  \"messages\": [\n    {OLD}\n    {NEW}\n  ]\n}}"
    );
    let expected = format!(
        "[{NEW}]\n{{\"model\":\"m\",\"messages\":[{NEW}]}}\n{{\n  \"messages\": [\n    {NEW}\n  ]\n}}\n"
    );
    let windows = format!("\u{feff}{}", input.replace('\n', "\r\n"));
    for bytes in [
        input.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into_bytes(),
    ] {
        assert_eq!(trim(&["--messages", "1"], bytes).await.exits(0), expected);
    }
    assert_eq!(trim(&["--tokens", "14"], &input).await.exits(0), expected);
    assert_eq!(trim(&["--chars", "6"], &input).await.exits(0), expected);
}

#[tokio::test]
async fn faults_name_their_line() {
    trim(&["--messages", "1"], format!("[{NEW}]\n[\n{NEW},,]"))
        .await
        .fails(1, "line 3: this is not JSON");
    trim(&["--messages", "1"], format!("[{NEW}]\n[{NEW}"))
        .await
        .fails(1, "line 2: this is not JSON");
    trim(&["--messages", "1"], format!("[{NEW}]\n{NEW}")).await.fails(1, "the chat at line 2");
    trim(&["--messages", "1"], b"[]\n[\"\xfc\"]").await.fails(1, "line 2: this is not UTF-8");
    trim(&["--tokens", "2"], format!("[{NEW}]")).await.fails(1, "the chat at line 1");
    trim(&["--tokens", "2"], " \n").await.fails(1, "empty");
    trim(&["--tokens", "2", "absent.json"], "").await.fails(1, "absent.json");
    trim(&[], "").await.exits(2);
    trim(&["--tokens", "2", "--chars", "2"], "").await.exits(2);
}
