use super::{docx, passages, read};
use crate::support::*;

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
    assert_eq!(
        passages("a.docx", docx(&[("document", &body), ("styles", styles)])),
        [
            "Frist\n\n30 Tage & Nächte\n\n| Land | Stadt |\n| --- | --- |\n| AT | Graz |\n| AT | Linz |"
        ]
    );
}

/// Elements from their names and values, such as "vanish strike=0".
fn properties(list: &str) -> String {
    let element = |property: &str| match property.split_once('=') {
        Some((name, value)) => format!(r#"<w:{name} w:val="{value}"/>"#),
        None => format!("<w:{property}/>"),
    };
    list.split_whitespace().map(element).collect()
}

fn element(name: &str, content: &str) -> String {
    format!("<w:{name}>{content}</w:{}>", name.split(' ').next().unwrap())
}

fn run(format: &str, text: &str) -> String {
    element("r", &(element("rPr", &properties(format)) + &element("t", text)))
}

fn paragraph(format: &str, runs: &str) -> String {
    element("p", &(element("pPr", format) + runs))
}

fn style(id: &str, format: &str) -> String {
    element(&format!(r#"style w:styleId="{id}""#), &properties(format))
}

fn item(list: u8, level: u8) -> String {
    element("numPr", &properties(&format!("ilvl={level} numId={list}")))
}

fn definition(id: u8, links: &str, levels: &[&str]) -> String {
    let level =
        |(at, level): (_, &&str)| element(&format!(r#"lvl w:ilvl="{at}""#), &properties(level));
    let content = properties(links) + &String::from_iter(levels.iter().enumerate().map(level));
    element(&format!(r#"abstractNum w:abstractNumId="{id}""#), &content)
}

fn list(id: u8, definition: u8, overrides: &str) -> String {
    let content = properties(&format!("abstractNumId={definition}")) + overrides;
    element(&format!(r#"num w:numId="{id}""#), &content)
}

/// A slash between spaces stands for the end of a paragraph.
fn text(body: &[String], parts: &[(&str, &str)]) -> String {
    let file = docx(&[&[("document", &*body.concat())], parts].concat());
    passages("a.docx", file).join("\n\n").replace("\n\n", " / ")
}

#[test]
fn raised_and_struck_runs_are_marked() {
    let styles = style("Note", "vertAlign=superscript");
    let ruby = element("rt", &run("", "とう")) + &element("rubyBase", &run("", "東"));
    let runs = [
        run("", "4") + &run("b", "9") + &run("rStyle=Note", "1"),
        run("", " 10") + &run("position=6", "6"),
        run("", " H") + &run("vertAlign=subscript", "2") + &run("", "O "),
        run("strike", "1") + &run("dstrike", "00 ") + &run("strike=0", "80 "),
        element("r", &element("ruby", &ruby)),
    ];
    let body = [paragraph("", &runs.concat())];
    assert_eq!(text(&body, &[("styles", &styles)]), "49^1 10^6 H2O ~~100~~ 80 東");
}

#[test]
fn an_equation_is_written_on_one_line() {
    let of = |name: &str, parts: &[(&str, &str)]| {
        let parts = parts.iter().map(|(name, text)| element(name, &run("", text)));
        element(name, &String::from_iter(parts))
    };
    let with = |name: &str, signs: &str, parts: &[(&str, &str)]| {
        of(name, parts).replacen('>', &format!(">{}", element("pr", &properties(signs))), 1)
    };
    let cases = [
        (run("", "3") + &of("f", &[("num", "1"), ("den", "2")]) + &run("", "4"), "3 1/2 4"),
        (of("f", &[("num", "a+b"), ("den", "2a")]), "(a+b)/(2a)"),
        (of("sSubSup", &[("e", "x"), ("sub", "1"), ("sup", "2")]), "x_1^2"),
        (of("rad", &[("deg", ""), ("e", "2")]), "√2"),
        (run("", "2") + &of("rad", &[("deg", "3"), ("e", "8")]), "2 root 3√8"),
        (with("d", "begChr=[ sepChr=;", &[("e", "1"), ("e", "2")]), "[1;2)"),
        (with("nary", "chr=∑", &[("sub", "i=1"), ("sup", "9"), ("e", "i")]), "∑_(i=1)^9 i"),
        (of("mr", &[("e", "1"), ("e", "2")]), "1 2"),
    ];
    for (equation, expected) in cases {
        assert_eq!(text(&[paragraph("", &element("oMath", &equation))], &[]), expected);
    }
}

#[test]
fn text_that_a_style_hides_is_dropped() {
    let styles = [
        style("Derived", "basedOn=Hidden"),
        style("Hidden", "vanish basedOn=Derived"),
        style("Shown", "vanish=0 basedOn=Hidden"),
    ];
    let [derived, shown] = ["pStyle=Derived", "pStyle=Shown"].map(properties);
    let body = [
        paragraph("", &(run("", "a") + &run("rStyle=Derived", "x"))),
        paragraph(&derived, &(run("", "x") + &run("vanish=0", "b") + &run("rStyle=Hidden", "c"))),
        paragraph(&shown, &run("", "d")),
        paragraph(&element("rPr", "<w:vanish/>"), &run("", "e")),
    ];
    assert_eq!(text(&body, &[("styles", &styles.concat())]), "a / bc / d / e");
}

#[test]
fn all_that_is_deleted_or_in_a_hidden_run_is_dropped() {
    let text_box = element("txbxContent", &paragraph("", &run("", "x")));
    let row = |format: &str, text: &str| {
        let cell = element("tc", &paragraph("", &run("", text)));
        element("tr", &(element("trPr", format) + &cell + &cell))
    };
    let body = [
        paragraph(&element("rPr", "<w:del/>"), &run("", "jo")),
        paragraph("", &(run("", "ined") + &element("del", &element("r", &text_box)))),
        paragraph("", &element("r", &(element("rPr", "<w:vanish/>") + &text_box))),
        element("tbl", &(row("", "A") + &row("<w:del/>", "x") + &row("<w:ins/>", "1"))),
    ];
    assert_eq!(text(&body, &[]), "joined / | A | A |\n| --- | --- |\n| 1 | 1 |");
}

#[test]
fn list_items_are_counted_as_word_counts_them() {
    let levels = [
        "start=4 numFmt=upperRoman lvlText=%1.",
        "start=26 numFmt=lowerLetter lvlText=(%2)",
        "start=1 lvlRestart=0 isLgl lvlText=%1.%3",
        "numFmt=bullet lvlText=o",
    ];
    let restart = element(r#"lvlOverride w:ilvl="0""#, &properties("startOverride=1"));
    let numbering = [
        definition(1, "styleLink=Clauses", &levels),
        definition(2, "numStyleLink=Clauses", &[]),
        list(1, 1, "") + &list(2, 2, "") + &list(3, 1, &restart),
    ];
    let items = [
        (item(1, 0), "IV. a"),
        (item(1, 1), "(z) a"),
        (item(1, 1), "(aa) a"),
        (item(1, 2), "4.1 a"),
        (item(1, 3), "a"),
        (item(2, 0), "V. a"),
        (item(1, 1), "(z) a"),
        (item(1, 2), "5.2 a"),
        (item(3, 0), "I. a"),
        (item(3, 0), "II. a"),
        (item(1, 200), "a"),
        (item(9, 0), "a"),
    ];
    let gone = ["<w:del/>", "<w:vanish/>"]
        .map(|mark| paragraph(&(item(1, 0) + &element("rPr", mark)), ""));
    let body = items.iter().map(|(format, _)| gone.concat() + &paragraph(format, &run("", "a")));
    assert_eq!(
        text(&Vec::from_iter(body), &[("numbering", &numbering.concat())]),
        items.map(|(_, text)| text).join(" / ")
    );
}

#[test]
fn a_heading_takes_its_number_from_its_style() {
    let styles = style("H1", "outlineLvl=0 numId=1") + &style("H2", "basedOn=H1 outlineLvl=1");
    let levels = ["start=1 pStyle=H1 lvlText=%1", "start=1 pStyle=H2 lvlText=%1.%2"];
    let numbering = definition(1, "", &levels) + &list(1, 1, "");
    let body = [
        ("pStyle=H1 numId=0", "Preface"),
        ("pStyle=H1", "Fees"),
        ("pStyle=H2", "Late"),
        ("", "Ten."),
    ]
    .map(|(format, text)| paragraph(&properties(format), &run("", text)));
    assert_eq!(
        text(&body, &[("styles", &styles), ("numbering", &numbering)]),
        "Preface / 1 Fees > 1.1 Late / Ten."
    );
}

#[test]
fn a_note_is_linked_to_its_place() {
    let refer = |kind: &str, id: u8| element("r", &format!(r#"<w:{kind}Reference w:id="{id}"/>"#));
    let note = |kind: &str, id: u8, text: &str| {
        element(&format!(r#"{kind} w:id="{id}""#), &paragraph("", &run("", text)))
    };
    let runs = [
        run("", "49") + &element("del", &refer("footnote", 6)) + &refer("footnote", 7),
        run("", " EUR") + &refer("endnote", 7),
    ];
    let footnotes = note("footnote", 6, "x") + &note("footnote", 7, " Net.");
    let notes = [("footnotes", &*footnotes), ("endnotes", &note("endnote", 7, "Or CHF."))];
    assert_eq!(
        text(&[paragraph("", &runs.concat())], &notes),
        "49[^1] EUR[^i] / Footnotes / [^1]: Net. / Endnotes / [^i]: Or CHF."
    );
}

#[test]
fn a_form_shows_what_is_ticked_and_chosen() {
    let field = |kind: &str, state: &str| {
        element("r", &element("fldChar", &element("ffData", &element(kind, &properties(state)))))
    };
    let fields = [
        field("checkBox", "default=0 checked"),
        field("checkBox", "default=1 checked=0"),
        field("checkBox", "default=1"),
        field("textInput", "default=1"),
        field("ddList", "result=1 default=0 listEntry=S listEntry=M"),
        element("r", r#"<w:sym w:font="Wingdings" w:char="F0FC"/>"#),
    ];
    assert_eq!(text(&[paragraph("", &fields.concat())], &[]), "☒☐☒M✓");
}

#[test]
fn labels_count_against_the_budget() {
    let level = format!("start=3888 numFmt=upperRoman lvlText={}", "%1".repeat(64));
    let numbering = definition(1, "", &[&level, &level]) + &list(1, 1, "");
    let body = paragraph(&item(1, 1), "").repeat(10_000);
    let file = docx(&[("document", &body), ("numbering", &numbering)]);
    assert_has(read("a.docx", &file).unwrap_err(), "unpacks to more than 16 MiB");
}

#[test]
fn a_row_that_begins_in_a_later_column_keeps_its_values_under_their_names() {
    let row = |format: &str, cells: &[&str]| {
        let cells = cells.iter().map(|text| element("tc", &paragraph("", &run("", text))));
        element("tr", &(element("trPr", &properties(format)) + &String::from_iter(cells)))
    };
    let rows = [
        row("", &["A", "B", "C"]),
        row("gridBefore=0", &["1", "2", "3"]),
        row("gridBefore=1 del", &["5", "6"]),
        row("gridBefore=2", &["4"]),
    ];
    assert_eq!(
        passages("a.docx", docx(&[("document", &element("tbl", &rows.concat()))])),
        ["| A | B | C |\n| --- | --- | --- |\n| 1 | 2 | 3 |\n| | | 4 |"]
    );
}

#[test]
fn a_sign_from_the_font_symbol_is_kept() {
    let sign = |code| element("r", &format!(r#"<w:sym w:font="Symbol" w:char="{code}"/>"#));
    let runs =
        [sign("F0A3"), run("", "5 "), sign("F06D"), run("", "g "), sign("F0B1"), sign("F0BB")];
    assert_eq!(
        passages("a.docx", docx(&[("document", &paragraph("", &runs.concat()))])),
        ["≤5 μg ±≈"]
    );
}
