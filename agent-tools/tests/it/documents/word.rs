use super::{docx, passages};

#[test]
fn a_word_document_is_read_with_its_changes_accepted() {
    let styles = r#"<w:style w:styleId="berschrift1"><w:name w:val="heading 1"/></w:style>"#;
    let cell = |text: &str, properties: &str| {
        format!("<w:tc><w:tcPr>{properties}</w:tcPr><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:tc>")
    };
    let rows = [
        cell("Land", "") + &cell("Stadt", ""),
        cell("AT", r#"<w:vMerge w:val="restart"/>"#) + &cell("Graz", ""),
        cell("", "<w:vMerge/>") + &cell("Linz", ""),
    ];
    let body = format!(
        r#"<w:p><w:pPr><w:pStyle w:val="berschrift1"/></w:pPr><w:r><w:t>Frist</w:t></w:r></w:p>
        <w:p><w:del><w:r><w:delText>14</w:delText></w:r></w:del><w:ins><w:r><w:t>30</w:t></w:r></w:ins>
        <w:moveFrom><w:r><w:t>moved</w:t></w:r></w:moveFrom><w:r><w:rPr><w:vanish/></w:rPr><w:t>hidden</w:t></w:r>
        <w:r><w:instrText>PAGE</w:instrText><w:t> Tage &amp; N&#228;chte</w:t></w:r></w:p>
        <w:tbl><w:tr>{}</w:tr></w:tbl>"#,
        rows.join("</w:tr><w:tr>")
    );
    let notes = "<w:p><w:r><w:t>Ab Kauf.</w:t></w:r></w:p>";
    assert_eq!(
        passages("a.docx", docx(&[("document", &body), ("styles", styles), ("footnotes", notes)])),
        [
            "Frist\n\n30 Tage & Nächte\n\n| Land | Stadt |\n| --- | --- |\n| AT | Graz |\n| AT | Linz |",
            "Footnotes\n\nAb Kauf."
        ]
    );
}
