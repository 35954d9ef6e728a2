//! What a reader sees of a page, and what a scan is.

use super::*;

fn sheet(content: &str) -> Document {
    let mut document = document(&[content], &at(50, 400, "in a form"));
    first_page(&mut document).set("MediaBox", rectangle([0, 0, 600, 800]));
    document
}

const SCAN: &str = "q 600 0 0 800 0 0 cm /Picture Do Q";

#[test]
fn text_off_the_page_is_left_out() {
    let content =
        [at(50, 700, "top"), at(50, -200, "below"), at(900, 9, "aside"), at(50, 9, "foot")];
    let mut document = sheet(&content.concat());
    assert_eq!(text_of(save(document.clone())), "top\n\nfoot");
    first_page(&mut document).set("CropBox", rectangle([600, 800, 0, 100]));
    assert_eq!(text_of(save(document)), "top");
    let guessed = sheet("BT /S 10 Tf 580 9 Td (may well fit) Tj ET");
    assert_eq!(text_of(save(guessed)), "may well fit");
    assert_eq!(text_of(save(sheet(&at(580, 9, "runs over the edge")))), "runs over the edge");
}

#[test]
fn invisible_text_is_read_only_where_it_stands_for_what_is_seen() {
    let (seen, unseen) = (at(50, 700, "plain to see"), format!("3 Tr {}", at(50, 600, "unseen")));
    assert_eq!(text_of(save(sheet(&format!("1 g {seen}{unseen}")))), "plain to see");
    assert_eq!(text_of(save(sheet(&format!("{seen}{unseen}{SCAN}")))), "plain to see\n\nunseen");
    assert_eq!(text_of(save(sheet(&unseen))), "unseen");
}

#[test]
fn a_layer_that_is_switched_off_is_left_out() {
    let span = |layer: &str, y| format!("/OC /{layer} BDC /P BMC EMC {} EMC ", at(50, y, layer));
    let content = [span("on", 700), span("off", 688), span("any", 688), span("all", 676)].concat();
    for lists_those_on in [false, true] {
        let mut document = sheet(&format!("{content} /Form Do {}", at(50, 676, "after")));
        let [on, off] = [(); 2].map(|()| document.add_object(dictionary! { "Type" => "OCG" }));
        let both = vec![Object::from(on), off.into()];
        let view = match lists_those_on {
            true => dictionary! { "BaseState" => "OFF", "ON" => vec![on.into()] },
            false => dictionary! { "OFF" => vec![off.into()] },
        };
        let layers = dictionary! { "OCGs" => both.clone(), "D" => view };
        document.catalog_mut().unwrap().set("OCProperties", layers);
        let properties = dictionary! {
            "on" => on,
            "off" => off,
            "any" => dictionary! { "OCGs" => both.clone() },
            "all" => dictionary! { "OCGs" => both, "P" => "AllOn" },
        };
        for object in document.objects.values_mut() {
            match object {
                Object::Stream(form) if form.dict.has(b"Subtype") => form.dict.set("OC", off),
                Object::Dictionary(tree) if tree.has(b"Resources") => {
                    let resources = tree.get_mut(b"Resources").unwrap().as_dict_mut().unwrap();
                    resources.set("Properties", properties.clone());
                }
                _ => {}
            }
        }
        assert_eq!(text_of(save(document)), "on\nany\nafter");
    }
}

#[test]
fn a_scan_with_a_stamp_is_named_but_not_a_page_with_a_picture() {
    let unread = |content: String| read("a.pdf", &save(sheet(&content))).unwrap().unread;
    let stamp = at(300, 20, "Scanned with a telephone on Monday");
    assert_has(&unread(format!("{SCAN} {stamp}"))[0], "on page 1: it looks like a scan");
    assert_eq!(unread(format!("q 90 0 0 90 0 0 cm /Picture Do Q {stamp}")), []);
    assert_eq!(unread(format!("{SCAN} 3 Tr {stamp}")), []);
    assert_eq!(unread(format!("{SCAN} BT /F 36 Tf (The title of a slide on a photo) Tj ET")), []);
}
