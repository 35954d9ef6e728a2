//! PDFs in a knowledge base, drawn operator by operator.

mod fields;
mod tables;
mod vertical;
mod visibility;
mod words;

use lopdf::{Dictionary, Document, Object, Stream, dictionary};

use crate::documents::{passages, read};
use crate::support::*;

/// Pages with this content. They can use the font `/F`, whose codes 1 and 2 are a soft hyphen and
/// U+2010, a font `/G` that does not name its letters, a standard font `/S` that gives no widths,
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
        "F" => dictionary! { "Type" => "Font", "Subtype" => "Type1", "Encoding" => dictionary! { "Differences" => vec![1.into(), "uni00AD".into(), "uni2010".into()] }, "FirstChar" => 0, "Widths" => vec![Object::from(500); 256] },
        "S" => dictionary! { "Type" => "Font", "Subtype" => "Type1", "BaseFont" => "Helvetica" },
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

fn locked(mut document: Document, user_password: &str) -> Vec<u8> {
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
}

fn pdf(pages: &[&str]) -> Vec<u8> {
    save(document(pages, "BT /F 10 Tf (in a form) Tj ET"))
}

/// The text of the first page, without its heading.
fn text_of(bytes: Vec<u8>) -> String {
    passages("a.pdf", bytes).join("\n\n").replace("Page 1\n\n", "")
}

fn first_page(document: &mut Document) -> &mut Dictionary {
    let page = document.page_iter().next().unwrap();
    document.get_dictionary_mut(page).unwrap()
}

fn rectangle(corners: [i32; 4]) -> Vec<Object> {
    corners.map(Object::from).into()
}

/// Draws a string whose letters are 5 wide.
fn at(x: i32, y: i32, text: &str) -> String {
    format!("BT /F 10 Tf {x} {y} Td ({text}) Tj ET ")
}

/// The text of a page whose font `/U` has this encoding, and letters that are 10 wide.
fn text_in(encoding: &str, page: &str) -> String {
    let mut document = document(&[page], "");
    let font =
        dictionary! { "Encoding" => encoding, "DescendantFonts" => vec![dictionary! {}.into()] };
    first_page(&mut document)
        .set("Resources", dictionary! { "Font" => dictionary! { "U" => font } });
    text_of(save(document))
}

fn utf_16(text: &str) -> String {
    format!("<{}>", String::from_iter(text.encode_utf16().map(|unit| format!("{unit:04x}"))))
}

const TEXT: &str = "BT /F 10 Tf (Some text) Tj ET";

#[test]
fn words_and_lines_follow_from_where_glyphs_are() {
    let cases = [
        ("[(Ker) 30 (ning) -300 (gap)] TJ", "Kerning gap"),
        ("(a) Tj 5 0 Td (b) Tj 9 0 Td (c) Tj", "ab c"),
        ("12 TL (one) Tj (two) ' 0 -30 Td (three) Tj", "one\ntwo\n\nthree"),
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
    let locked = |password| locked(document(&[TEXT], ""), password);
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

    let many_numbers = format!("9 0 obj [{}] endobj", "0 ".repeat(200_000));
    assert_has(
        refusal([pdf(&[TEXT]), many_numbers.into()].concat()),
        "unpacks to more than 38 MiB",
    );
    assert_has(refusal(pdf(&[&"0 ".repeat(30_000)])), "damaged");

    // Each filter's work counts, however little the last one gives.
    let mut layers = Stream::new(dictionary! {}, " ".repeat(1 << 20).into());
    layers.compress().unwrap();
    layers.dict.set("Filter", vec!["FlateDecode".into(), "ASCIIHexDecode".into()]);
    let mut layered = document(&[TEXT], "");
    let layers = layered.add_object(layers);
    let page = layered.page_iter().next().unwrap();
    layered.get_dictionary_mut(page).unwrap().set("Contents", vec![Object::from(layers); 10_000]);
    assert_has(refusal(save(layered)), "unpacks to more than 16 MiB");
}

/// A parser that follows the file's offsets takes minutes or gigabytes for each of these.
#[test]
fn bytes_that_are_named_many_times_are_read_once() {
    let count = 20_000;
    let index = String::from_iter((0..count).map(|number| format!("{} {number} ", 100 + number)));
    let first = index.len();
    let additions = [
        format!(
            "99 0 obj <</Type/ObjStm/N {count}/First {first}>> stream\n{index}{}[{}]\nendstream",
            " ".repeat(count),
            "0 ".repeat(count)
        ),
        String::from_iter((0..count).map(|number| format!("{} 0 obj (", 100 + number))),
        String::from_iter(
            (0..count).map(|number| format!("{} 0 obj <</Length 999999>> stream\n", 100 + number)),
        ),
        "trailer [(".repeat(count),
    ];
    for addition in additions {
        let bytes = [pdf(&[TEXT]), format!("\n{addition}").into()].concat();
        assert_eq!(passages("a.pdf", bytes), ["Page 1\n\nSome text"]);
    }
}

#[test]
fn a_chart_of_many_points_and_a_faulty_title_cost_no_text() {
    let chart = format!("{TEXT} {}", "/Form Do ".repeat(20_000));
    let marker = "0 0 m 1 1 l S ".repeat(30);
    assert_eq!(passages("a.pdf", save(document(&[&chart], &marker))), ["Page 1\n\nSome text"]);
    let title = b"%PDF-1.5\n99 0 obj <</Title (Costs (draft) >> endobj\n";
    assert_eq!(passages("a.pdf", [title, &pdf(&[TEXT])[..]].concat()), ["Page 1\n\nSome text"]);
}

#[test]
fn the_last_edit_counts_wherever_its_objects_are() {
    let mut packed = Vec::new();
    let mut original = document(&[TEXT], "");
    let page = original.page_iter().next().unwrap();
    let parent =
        original.get_dictionary(page).unwrap().get(b"Parent").unwrap().as_reference().unwrap();
    original.save_modern(&mut packed).unwrap();
    assert_eq!(passages("a.pdf", &packed), ["Page 1\n\nSome text"]);

    // Its length comes after it, and its text is what ends a stream.
    let content = r"BT /F 10 Tf (new \(endstream\) \101) Tj <42> Tj ET BI /W 1 ID (EI) EI";
    let edit = format!(
        "\n{} 0 obj <</Type/Page/Parent {} 0 R/Cont#65nts 90 0 R>> endobj % a comment\n\
         90 0 obj <</Length 91 0 R>> stream\r\n{content}\nendstream endobj 91 0 obj {} endobj",
        page.0,
        parent.0,
        content.len()
    );
    assert_eq!(passages("a.pdf", [packed, edit.into()].concat()), ["Page 1\n\nnew (endstream) AB"]);
}

#[test]
fn a_font_names_its_letters_by_a_map_or_by_an_encoding() {
    let text = |font: Dictionary, map: &str, codes: &str| {
        let mut document = document(&[&format!("BT /H 10 Tf <{codes}> Tj ET")], "");
        let (mut font, page) = (font, document.page_iter().next().unwrap());
        font.set("ToUnicode", document.add_object(Stream::new(dictionary! {}, map.into())));
        let resources = dictionary! { "Font" => dictionary! { "H" => font } };
        document.get_dictionary_mut(page).unwrap().set("Resources", resources);
        passages("a.pdf", save(document)).concat().replace("Page 1\n\n", "")
    };
    let composite = |encoding: &str| dictionary! { "Encoding" => encoding, "DescendantFonts" => vec![dictionary! {}.into()] };
    let map = "1 beginbfchar <0001> <00660069> endbfchar \
               2 beginbfrange <0002> <ffff> <0061> <0000> <0000> [<d83dde42>] endbfrange";
    assert_eq!(text(composite("Identity-H"), map, "000100040000"), "fic🙂");
    let overlapping =
        "1 beginbfrange <0000> <ffff> <0000> endbfrange 1 beginbfchar <0062> <0078> endbfchar";
    assert_eq!(text(composite("Identity-H"), overlapping, "006100620063"), "axc");
    assert_eq!(text(composite("UniJIS-UCS2-HW-H"), "", "0041"), "A");
    assert_eq!(text(composite("UniGB-UCS2-H"), "", "54965561"), "咖啡");
    let changes = vec![65.into(), "eacute".into()];
    let encoding = dictionary! { "BaseEncoding" => "WinAnsiEncoding", "Differences" => changes };
    let simple = dictionary! { "Encoding" => encoding };
    assert_eq!(text(simple, "1 beginbfchar <42> <0416> endbfchar", "41428043"), "éЖ€C");
    let names = [".notdef", "eacute", "g67", "uni20AC", "f_i", "a.sc"].map(Object::from);
    let changes = [&[65.into()], &names[..], &[300.into(), "x".into()]].concat();
    let odd_names = dictionary! { "Encoding" => dictionary! { "Differences" => changes } };
    assert_eq!(text(odd_names, "", "41424344454647"), "éC€fiaG");
}

#[test]
fn an_embedded_font_may_have_an_encoding_of_its_own() {
    let program = "%!PS-AdobeFont-1.0: CMSY10\n/FontInfo 9 dict dup begin /Weight (Medium) def end def\n\
                   /Encoding 256 array\n0 1 255 {1 index exch /.notdef put} for\n\
                   dup 0 /minus put\ndup 54 /negationslash put\ndup 58/period put\n\
                   readonly def\ncurrentfile eexec dup 49 /x put";
    let text = |encoding: Object| {
        let mut document = document(&[r"BT /H 10 Tf (\0001:5 6=) Tj ET"], "");
        let program = document.add_object(Stream::new(dictionary! {}, program.into()));
        let descriptor = dictionary! { "FontFile" => program };
        let font = dictionary! { "FontDescriptor" => descriptor, "Encoding" => encoding };
        first_page(&mut document)
            .set("Resources", dictionary! { "Font" => dictionary! { "H" => font } });
        text_of(save(document))
    };
    assert_eq!(text(Object::Null), "−1.5 \u{338}=");
    let changed = dictionary! { "Differences" => vec![58.into(), "comma".into()] };
    assert_eq!(text(changed.into()), "−1,5 \u{338}=");
    assert_eq!(text("WinAnsiEncoding".into()), "1:5 6=");
}
