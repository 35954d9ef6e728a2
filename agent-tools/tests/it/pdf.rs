//! PDFs in a knowledge base, drawn operator by operator.

use lopdf::{Dictionary, Document, Object, Stream, dictionary};

use crate::documents::{passages, read};
use crate::support::*;

/// Pages with this content. They can use the font `/F`, a font `/G` that does not name its letters,
/// the picture `/Picture` and the form `/Form`.
fn document(pages: &[&str], form: &str) -> Document {
    let mut document = Document::with_version("1.5");
    let mut stream = |entries: Dictionary, content: &str| {
        let mut stream = Stream::new(entries, content.into());
        stream.compress().unwrap();
        document.add_object(stream)
    };
    let objects = dictionary! {
        "Picture" => stream(dictionary! { "Subtype" => "Image" }, "x"),
        "Form" => stream(dictionary! { "Subtype" => "Form" }, form),
    };
    let contents = Vec::from_iter(pages.iter().map(|page| stream(dictionary! {}, page)));
    let fonts = dictionary! {
        "F" => dictionary! { "Type" => "Font", "Subtype" => "Type1", "FirstChar" => 0, "Widths" => vec![Object::from(500); 256] },
        "G" => dictionary! { "Type" => "Font", "Subtype" => "Type0", "Encoding" => "Identity-H", "DescendantFonts" => vec![dictionary! {}.into()] },
    };
    let tree = document.new_object_id();
    let page = |content| {
        document
            .add_object(dictionary! { "Type" => "Page", "Parent" => tree, "Contents" => content })
            .into()
    };
    let kids: Vec<Object> = contents.into_iter().map(page).collect();
    let resources = dictionary! { "Font" => fonts, "XObject" => objects };
    document.set_object(tree, dictionary! { "Type" => "Pages", "Count" => kids.len() as i64, "Kids" => kids, "Resources" => resources });
    let catalog = document.add_object(dictionary! { "Type" => "Catalog", "Pages" => tree });
    document.trailer.set("Root", catalog);
    document
}

fn save(mut document: Document) -> Vec<u8> {
    let mut bytes = Vec::new();
    document.save_to(&mut bytes).unwrap();
    bytes
}

fn pdf(pages: &[&str]) -> Vec<u8> {
    save(document(pages, "BT /F 10 Tf (in a form) Tj ET"))
}

const TEXT: &str = "BT /F 10 Tf (Some text) Tj ET";

#[test]
fn words_and_lines_follow_from_where_glyphs_are() {
    let cases = [
        ("[(Ker) 30 (ning) -300 (gap)] TJ", "Kerning gap"),
        ("(a) Tj 5 0 Td (b) Tj 9 0 Td (c) Tj", "ab c"),
        ("12 TL (one) Tj (two) ' 0 -30 Td (three) Tj", "one\ntwo\n\nthree"),
        ("(ware-) Tj 0 -12 Td (house) Tj", "warehouse"),
        ("0 1 -1 0 9 9 Tm (turned) Tj 33 0 Td (page) Tj", "turned page"),
        ("(o) Tj /Span <</ActualText (ffi)>> BDC (XY) Tj EMC (ce) Tj", "office"),
        ("ET /Form Do BT", "in a form"),
    ];
    for (operators, expected) in cases {
        let page = format!("BT /F 10 Tf {operators} ET");
        assert_eq!(passages("a.pdf", pdf(&["", &page])), [format!("Page 2\n\n{expected}")]);
    }
}

#[test]
fn a_scan_is_named_and_so_are_scanned_pages() {
    let scan = "/Picture Do";
    assert_has(
        read("a.pdf", &pdf(&[scan, scan])).unwrap_err(),
        "a.pdf: has no text that can be read: it looks like a scan",
    );
    assert_has(
        read("a.pdf", &pdf(&["BT /G 10 Tf <00410042> Tj ET"])).unwrap_err(),
        "a font does not say",
    );
    let mixed = read("a.pdf", &pdf(&[scan, TEXT, scan])).unwrap();
    assert_eq!((mixed.passages.len(), mixed.skipped.len()), (1, 0));
    assert_has(&mixed.unread[0], "on pages 1, 3: it looks like a scan");
}

#[test]
fn a_password_is_named_unless_it_only_restricts_editing() {
    let locked = |user_password| {
        let mut document = document(&[TEXT], "");
        document.trailer.set("ID", vec![Object::string_literal("id"); 2]);
        let (owner_password, permissions) = ("owner", lopdf::Permissions::all());
        let version = lopdf::EncryptionVersion::V2 {
            document: &document,
            owner_password,
            user_password,
            key_length: 128,
            permissions,
        };
        document.encrypt(&version.try_into().unwrap()).unwrap();
        save(document)
    };
    assert_has(read("a.pdf", &locked("secret")).unwrap_err(), "has a password");
    assert_eq!(passages("a.pdf", locked("")), ["Page 1\n\nSome text"]);
}

#[test]
fn a_crafted_file_is_refused() {
    let refusal = |bytes: Vec<u8>| read("a.pdf", &bytes).unwrap_err();
    assert_has(refusal(pdf(&[&" ".repeat(9 << 20)])), "unpacks to more than 8 MiB");
    assert_has(refusal(pdf(&[&"[".repeat(100_000)])), "damaged");
    let draws_itself = " ".repeat(10_000) + &"/Form Do ".repeat(9);
    assert_has(
        refusal(save(document(&["/Form Do"], &draws_itself))),
        "unpacks to more than 16 MiB",
    );

    let mut circular = document(&[TEXT], "");
    let tree = circular.catalog().unwrap().get(b"Pages").unwrap().as_reference().unwrap();
    circular.get_dictionary_mut(tree).unwrap().set("Kids", vec![Object::from(tree)]);
    assert_has(refusal(save(circular)), "no pages");

    // One long object under a great many ids. The type is put in afterwards, or it would not be saved.
    let index = String::from_iter((100..20_000).map(|id| format!("{id} 0 ")));
    let entries = dictionary! { "Type" => "ObjStX", "N" => 19_900, "First" => index.len() as i64 };
    let mut shared = document(&[TEXT], "");
    shared.add_object(Stream::new(entries, format!("{index}[{}]", "0 ".repeat(100_000)).into()));
    let mut bytes = save(shared);
    let at = bytes.windows(6).position(|name| name == b"ObjStX").unwrap();
    bytes[at + 5] = b'm';
    assert_has(refusal(bytes), "unpacks to more than");
}
