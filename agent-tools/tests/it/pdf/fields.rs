//! The filled fields of forms.

use super::*;

fn string(text: &str) -> Object {
    Object::string_literal(text)
}

/// Each field is 12 high and 12 wide, at its place.
fn form(content: &str, fields: Vec<(i32, i32, Dictionary)>) -> Document {
    let mut document = document(&[content], "");
    let mut annotations = Vec::new();
    for (x, y, mut field) in fields {
        field.set("Subtype", "Widget");
        field.set("Rect", rectangle([x, y - 2, x + 12, y + 10]));
        if let Some(parent) = field.remove(b"Parent") {
            field.set("Parent", document.add_object(parent));
        }
        annotations.push(Object::from(document.add_object(field)));
    }
    first_page(&mut document).set("Annots", annotations);
    document
}

#[test]
fn a_value_stands_beside_its_label_or_after_the_name_of_its_field() {
    let labels = [
        (0, 700, "Name:"),
        (200, 700, "Land:"),
        (20, 688, "Yes"),
        (120, 688, "No"),
        (0, 676, "End"),
    ];
    let name = dictionary! { "FT" => "Tx", "V" => string("Ada\rLee") };
    let lands = vec![vec![string("DE"), string("Germany")].into()];
    let fields = vec![
        (240, 700, dictionary! { "FT" => "Ch", "V" => string("DE"), "Opt" => lands }),
        (40, 700, dictionary! { "Parent" => name }),
        (0, 688, dictionary! { "FT" => "Btn", "V" => "No", "AS" => "Off" }),
        (100, 688, dictionary! { "FT" => "Btn", "V" => "No", "AS" => "No" }),
        (
            0,
            300,
            dictionary! { "FT" => "Tx", "T" => string("f1"), "TU" => string("Town"), "V" => lopdf::text_string("Łódź") },
        ),
    ];
    let document = form(&labels.map(|(x, y, text)| at(x, y, text)).concat(), fields);
    let expected = "Name: Ada Lee Land: Germany\n[ ] Yes [x] No\nEnd\n\nTown: Łódź";
    assert_eq!(text_of(save(document.clone())), expected);
    assert_eq!(text_of(locked(document, "")), expected);
}

#[test]
fn a_value_that_is_not_shown_is_left_out() {
    let fields = vec![
        (0, 100, dictionary! { "FT" => "Tx", "V" => string("hidden"), "F" => 2 }),
        (0, 200, dictionary! { "FT" => "Tx", "V" => string("password"), "Ff" => 1 << 13 }),
        (0, 300, dictionary! { "FT" => "Tx", "T" => string("empty") }),
    ];
    assert_eq!(text_of(save(form(TEXT, fields))), "Some text");
}

#[test]
fn a_value_is_paid_for_each_time_that_it_is_shown() {
    let mut document =
        form(TEXT, vec![(0, 9, dictionary! { "FT" => "Tx", "V" => string(&"a".repeat(20_000)) })]);
    let field = first_page(&mut document).get(b"Annots").unwrap().as_array().unwrap()[0].clone();
    first_page(&mut document).set("Annots", vec![field; 2_000]);
    assert_has(read("a.pdf", &save(document)).unwrap_err(), "unpacks to more than 16 MiB");
}
